import { expect, test } from "vitest";

import { candidatesIn, suggested, wholeCondition, written, type InUse } from "./columns";

const named = (kind: InUse["kind"], ...names: string[]) =>
  names.map((name) => ({ kind, name, column: written(kind, name), tasks: 3 }));
const inUse = [
  ...named("metric", "rate/lr", "loss/train", "loss/eval", "top>5"),
  ...named("param", "Args/seed", "Args/hidden", "Args/lr"),
];

test.each([
  ["lr<1e-3", "param:Args/lr<1e-3"],
  ["\ufeff HIDDEN >= 8\r\n", "param:Args/hidden>= 8"],
  ["min:lr=0", "min:rate/lr=0"],
  ['"top>5">0.9', 'metric:"top>5">0.9'],
  ["duration>2h", "duration>2h"],
  ["metric:not/yet", "metric:not/yet"],
])("%s is %s", (typed, whole) => {
  expect(wholeCondition(typed, inUse)).toBe(whole);
});

test.each([
  ["loss<1", "fits metric:loss/train, metric:loss/eval"],
  ["nothing=1", "No task here"],
  ["lr<", "Write a column"],
  ["lr=>1", "Write a column"],
])("%s is refused", (typed, words) => {
  expect(() => wholeCondition(typed, inUse)).toThrow(words);
});

test("the usual columns are the losses and the parameters that vary", () => {
  const metrics = { "metric:rate/lr": 1, "metric:loss/train": 1, "metric:loss/eval": 1 };
  const rows = ["8", "16"].map((hidden) => ({
    metrics,
    parameters: { "param:Args/lr": "0.1", "param:Args/hidden": hidden },
  }));
  expect(suggested(candidatesIn(inUse), rows)).toEqual([
    "metric:loss/eval",
    "metric:loss/train",
    "param:Args/hidden",
  ]);
});
