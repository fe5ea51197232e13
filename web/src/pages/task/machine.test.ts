import { expect, test } from "vitest";

import { measuresOf, sourceOf } from "./machine";

const curve = (title: string, series: string, values: number[]) => ({
  ...{ title: `:monitor:${title}`, series, values, steps: [10, 90], times: null },
  starts: [
    { attempt: 1, step: 10 },
    { attempt: 2, step: 90 },
  ],
});

test("each measure has its own unit, and its line is broken between attempts", () => {
  const measures = measuresOf([
    curve("machine", "node0/memory_gib", [0.25, 0.5]),
    curve("gpu", "node1/gpu2/memory_gib", [0.5, 40]),
    curve("gpu", "node1/gpu2/use_percent", [0, 97]),
  ]);
  const shown = measures.map(({ name, format, curves: [first] }) => [
    `${name} of ${sourceOf(first!)}`,
    ...first!.values.map((value) => (Number.isNaN(Number(value)) ? "gap" : format!(Number(value)))),
  ]);
  expect(shown).toEqual([
    ["GPU use of node 1, GPU 2", "0%", "gap", "97%"],
    ["GPU memory of node 1, GPU 2", "0.5 GiB", "gap", "40 GiB"],
    ["Memory of node 0", "256 MiB", "gap", "512 MiB"],
  ]);
});
