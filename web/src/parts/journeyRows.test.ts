import { expect, test } from "vitest";

import { axisOver, flattened, treeOf, type Span } from "./journeyRows";

const span = (span_id: string, name: string, from: number, to: number | null, more = {}): Span => ({
  span_id,
  parent_id: name === "task" ? null : "t",
  name,
  started_at: new Date(from).toISOString(),
  ended_at: to === null ? null : new Date(to).toISOString(),
  error: null,
  attributes: {},
  ...more,
});

const FIRST_ATTEMPT = [
  span("t", "task", 0, null),
  span("a", "admission", 0, 1),
  span("b", "cluster", 1, 2),
  span("c", "run", 2, 5, { error: "preempted" }),
];
const outline = (spans: Span[]) =>
  flattened(treeOf(spans)!, () => true).map((row) => [row.depth, row.name, row.end, row.error]);

test("one attempt gets no row of its own", () => {
  expect(outline(FIRST_ATTEMPT).map(([depth]) => depth)).toEqual([0, 1, 1, 1]);
});

test("several attempts each hold their stages, and the waits lie between them", () => {
  const second = [span("d", "admission", 5, 6), span("e", "cluster", 6, null)];
  expect(outline([...FIRST_ATTEMPT, ...second]).slice(2)).toEqual([
    [1, "attempt", 5, "preempted"],
    [2, "cluster", 2, null],
    [2, "run", 5, "preempted"],
    [1, "admission", 6, null],
    [1, "attempt", null, null],
    [2, "cluster", null, null],
  ]);
});

test("40 ms shows beside three days, unless the axis is to scale", () => {
  const times = [0, 40, 3 * 86_400_000];
  expect(axisOver(times, false).placeOf(40)).toBeGreaterThan(0.02);
  expect(axisOver(times, true).placeOf(40)).toBeCloseTo(40 / times[2]!, 12);
  expect(axisOver(times, false).placeOf(times[2]!)).toBe(1);
});
