import { expect, test } from "vitest";

import { ago, bytes, duration, figure, sentence, shellWord } from "./format";

test("a figure keeps four digits at any size", () => {
  const given = [0, 0.5, 1.23456, 0.000012345, 123456.7, 1e15, "NaN", "-Infinity", null];
  expect(given.map((each) => figure(each))).toEqual([
    "0",
    "0.5",
    "1.235",
    "1.234e-5",
    "123,457",
    "1e+15",
    "NaN",
    "-∞",
    "–",
  ]);
});

test("a duration has its two largest units, and never shows 60 of one", () => {
  expect([-1, 0.04, 0.9999, 2.34, 59.7, 200, 3601, 90000].map(duration)).toEqual([
    "0 ms",
    "40 ms",
    "1s",
    "2.3s",
    "1m",
    "3m 20s",
    "1h",
    "1d 1h",
  ]);
});

test("a size is in binary units", () => {
  expect([0, 1023, 1536, 6 * 2 ** 30].map(bytes)).toEqual(["0 B", "1,023 B", "1.5 KiB", "6 GiB"]);
});

test("a clock that is a little behind the server's puts nothing in the future", () => {
  expect([ago(3000, 0), ago(0, 200_000), ago(7_200_000, 0)]).toEqual(["just now", "3m ago", "in 2h"]);
});

test("a message becomes a sentence, but a name at its start keeps its spelling", () => {
  expect(["the queue is full", "train.py was not found."].map(sentence)).toEqual([
    "The queue is full.",
    "train.py was not found.",
  ]);
});

test("a word for a shell stays one word", () => {
  expect(["Chat/eval", "", "it's $(x)"].map(shellWord)).toEqual(["Chat/eval", "''", `'it'"'"'s $(x)'`]);
});
