/** Joins a console's entries into the rows that a terminal would show. Pure. */
import type { Got } from "@/api/types";
import { styled, type Style } from "@/parts/ansi";

export type Entry = Got<"ConsoleLine">;

/** A line, with the number and time of its first piece. */
export interface Row extends Entry {
  /** The number of its last piece. */
  last: number;
  /** What the lines before it left switched on. */
  style?: Style;
}

/** A line with no end would otherwise grow past what a browser lays out quickly. */
const LONGEST_ROW = 16_384;

const writerOf = ({ attempt, node, stream }: Entry) => `${attempt} ${node} ${stream}`;

/** Leaves out the states of a progress bar that a later entry draws over. */
export function withoutOverdrawn(entries: Entry[]): Entry[] {
  const fates = new Map<string, "shown" | "overdrawn">();
  const kept: Entry[] = [];
  for (let at = entries.length - 1; at >= 0; at--) {
    const entry = entries[at]!;
    const next = fates.get(writerOf(entry));
    // An empty entry only ends the line, and leaves the bar standing.
    const overdrawn = next === "overdrawn" ? entry.end !== "\n" : next === "shown" && entry.end === "\r";
    if (overdrawn) fates.set(writerOf(entry), "overdrawn");
    else if (entry.text || entry.end !== "\n") fates.set(writerOf(entry), "shown");
    else fates.delete(writerOf(entry));
    if (!overdrawn) kept.push(entry);
  }
  return kept.reverse();
}

export function rowsOf(entries: Entry[]): Row[] {
  const rows: Row[] = [];
  const latest = new Map<string, Row>();
  for (const entry of entries) {
    const before = latest.get(writerOf(entry));
    const endsBar = before?.end === "\r" && !entry.text;
    if (before && (endsBar || (before.end === "" && before.text.length < LONGEST_ROW))) {
      Object.assign(before, { text: before.text + entry.text, end: entry.end, last: entry.number });
      continue;
    }
    const style = before?.text.includes("\x1b") ? styled(before.text, before.style).style : before?.style;
    rows.push({ ...entry, last: entry.number, style });
    latest.set(writerOf(entry), rows.at(-1)!);
  }
  return rows;
}

/** The place of the row that begins with that entry, or else of the first that reaches it. */
export function placeOf(rows: Row[], number: number): number {
  const exact = rows.findIndex((row) => row.number === number);
  const near = exact < 0 ? rows.findIndex((row) => row.last >= number) : exact;
  return near < 0 ? rows.length - 1 : near;
}
