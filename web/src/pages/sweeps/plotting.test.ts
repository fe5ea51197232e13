import { expect, test, vi } from "vitest";

import { ranked, records, type Trial } from "./ranking";
import { choiceScale, numberScale } from "./scales";

// It needs a browser, and the scales take only a number's format from its neighbour.
vi.mock("uplot", () => ({ default: {} }));

const TRIALS = (
  [
    ["completed", 3],
    ["stopped", 0],
    ["failed", null],
    ["completed", 1],
    ["completed", 2],
  ] as const
).map(([status, value], at) => ({ number: at + 1, status, value }) as Trial);

test("a stopped trial is neither ranked nor a record, however good its value", () => {
  const order = (goal: "min" | "max") => ranked(TRIALS, goal).map(({ number, rank }) => `${number}:${rank}`);
  expect(order("min")).toEqual(["4:1", "5:2", "1:3", "2:null", "3:null"]);
  expect(order("max").slice(0, 3)).toEqual(["1:1", "5:2", "4:3"]);
  expect(records(TRIALS, "min").map(({ number }) => number)).toEqual([1, 4]);
});

test("ticks are round numbers, powers of ten, or the choices", () => {
  const labels = ({ ticks }: { ticks: { label: string }[] }) => ticks.map(({ label }) => label);
  expect(labels(numberScale([0.1, 0.52]))).toEqual(["0.1", "0.2", "0.3", "0.4", "0.5"]);
  expect(labels(numberScale([1, 2], { whole: true }))).toEqual(["1", "2"]);
  expect(labels(numberScale([0.001, 1], { log: true }))).toEqual(["0.001", "0.01", "0.1", "1"]);
  expect(numberScale([7, 7]).ticks).toEqual([{ place: 0.5, label: "7" }]);
  expect(choiceScale(["adam", [1, 2]]).placeOf([1, 2])).toBe(0.75);
});
