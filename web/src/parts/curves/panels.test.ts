import { expect, test } from "vitest";

import { boundaries, panelsOf, spliced, zoomsIn, zoomText } from "./panels";

const state = (title: string, series: string) => ({
  ...{ title, series, starts: [] },
  ...{ last: 0, min: 0, max: 0, step: 0, points: 1 },
});
const states = [state("loss", "train"), state("loss", "eval"), state("lr", "lr")];

test("one task has a chart for each title, and several have one for each series", () => {
  expect(panelsOf([states], "").map(({ name }) => name)).toEqual(["loss", "lr"]);
  expect(panelsOf([states, states], "LOSS ev").map(({ name, members }) => [name, members.length])).toEqual([
    ["loss / eval", 2],
  ]);
});

test("a title with many series is spread over charts", () => {
  const many = Array.from({ length: 45 }, (_, at) => state("norm", `layer ${at}`));
  expect(panelsOf([many], "").map(({ members }) => members.length)).toEqual([20, 20, 5]);
});

test("finer points replace the coarse ones of their range", () => {
  const coarse = { steps: [0, 10, 20, 30], values: [1, 2, 3, 4] };
  expect(spliced(coarse, { steps: [10, 11, 21], values: [2, 8, 9] })).toEqual({
    x: [0, 10, 11, 21, 30],
    y: [1, 2, 8, 9, 4],
  });
});

test("a later attempt is marked where it first reported", () => {
  const starts = (step: number) => ({
    starts: [
      { attempt: 1, step: 0 },
      { attempt: 2, step },
    ],
  });
  expect(boundaries([starts(60), starts(51)])).toEqual([{ x: 51, label: "attempt 2" }]);
});

test("a zoom survives the address, and a broken one is passed over", () => {
  expect([...zoomsIn([zoomText([-1.5, 7.2], "a_b"), "9_3_c", "x"])]).toEqual([["a_b", [-2, 8]]]);
});
