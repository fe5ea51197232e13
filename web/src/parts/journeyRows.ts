/** A trace's spans as the rows of a timeline, and the axis that they share. */
import type { Got } from "@/api/types";

export type Span = Pick<
  Got<"Span">,
  "span_id" | "parent_id" | "name" | "started_at" | "ended_at" | "error" | "attributes"
>;

export interface Row {
  id: string;
  name: string;
  attributes: Record<string, string>;
  error: string | null;
  /** Milliseconds since 1970. */
  start: number;
  end: number | null;
  depth: number;
  children: Row[];
}

/** Each parent must come before its children, as in the API's answer. */
export function treeOf(spans: Span[]): Row | undefined {
  const rows = new Map<string | null, Row>();
  for (const span of withAttempts(spans)) {
    const parent = rows.get(span.parent_id);
    const row: Row = {
      id: span.span_id,
      name: span.name,
      attributes: span.attributes,
      error: span.error,
      start: Date.parse(span.started_at),
      end: span.ended_at ? Date.parse(span.ended_at) : null,
      depth: parent ? parent.depth + 1 : 0,
      children: [],
    };
    parent?.children.push(row);
    rows.set(row.id, row);
  }
  return spans[0] && rows.get(spans[0].span_id);
}

/** Puts the stages of a task that had several attempts under a row for each. Waits in the queue lie between. */
function withAttempts(spans: Span[]): Span[] {
  const placements = new Map<string | null, number>();
  for (const { name, parent_id } of spans) {
    if (name === "cluster") placements.set(parent_id, (placements.get(parent_id) ?? 0) + 1);
  }
  const latest = new Map<string | null, Span>();
  return spans.flatMap((span) => {
    const task = span.parent_id;
    if (span.name === "admission" || (placements.get(task) ?? 0) < 2) return [span];
    const begins = span.name === "cluster";
    if (begins) {
      const attempt = String(Number(latest.get(task)?.attributes.attempt ?? 0) + 1);
      const attributes = { attempt, ...span.attributes };
      latest.set(task, { ...span, name: "attempt", span_id: `${span.span_id} attempt`, attributes });
    }
    const attempt = latest.get(task);
    if (!attempt) return [span];
    Object.assign(attempt, { ended_at: span.ended_at, error: span.error ?? attempt.error });
    const stage = { ...span, parent_id: attempt.span_id };
    return begins ? [attempt, { ...stage, attributes: {} }] : [stage];
  });
}

export function flattened(row: Row, isOpen: (row: Row) => boolean): Row[] {
  return [row, ...(isOpen(row) ? row.children.flatMap((child) => flattened(child, isOpen)) : [])];
}

export interface Axis {
  /** From 0 to 1. */
  placeOf: (time: number) => number;
  ticks: { place: number; time: number }[];
}

const TICK_GAP = 0.17;

/**
 * `times` are the moments at which something begins or ends. Unless the axis is to scale, the stretch between two
 * of them gets room by the logarithm of its length, so that 40 ms still shows beside three days.
 */
export function axisOver(times: number[], toScale: boolean): Axis {
  const moments = [...new Set(times)].sort((a, b) => a - b);
  const first = moments[0] ?? 0;
  const places = new Map<number, number>();
  let length = 0;
  moments.forEach((time, at) => {
    const gap = time - (moments[at - 1] ?? time);
    length += toScale ? gap : Math.log1p(gap / 100);
    places.set(time, length);
  });
  const placeOf = (time: number) => (places.get(time) ?? 0) / (length || 1);
  if (toScale) {
    return {
      placeOf,
      ticks: [0, 0.2, 0.4, 0.6, 0.8].map((place) => ({ place, time: first + place * length })),
    };
  }
  const ticks: Axis["ticks"] = [];
  for (const time of moments) {
    const place = placeOf(time);
    if (place - (ticks.at(-1)?.place ?? -1) >= TICK_GAP && place < 0.88) ticks.push({ place, time });
  }
  return { placeOf, ticks };
}

export const traceOf = (traceparent: string | null) => traceparent?.split("-")[1];
