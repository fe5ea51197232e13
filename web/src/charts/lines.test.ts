import { expect, test } from "vitest";

import { drawable, nearest, smoothed } from "./lines";

test("what cannot be drawn is a gap", () => {
  expect(drawable([1, "NaN", 0, "Infinity", null])).toEqual([1, null, 0, null, null]);
  expect(drawable([1, 0, -1], true)).toEqual([1, null, null]);
});

test("smoothing starts at the first value, and goes on across a gap", () => {
  expect(smoothed([4, null, 1], 0.5)).toEqual([4, null, 2]);
});

test("the nearest point is found only within the line", () => {
  expect([-1, 0, 4, 6, 20, 21].map((at) => nearest([0, 10, 20], at))).toEqual([-1, 0, 0, 1, 2, -1]);
});
