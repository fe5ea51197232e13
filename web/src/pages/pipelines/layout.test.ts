import { expect, test } from "vitest";

import { BOX, draw, neighbour, type Shape } from "./layout";

function fan(width: number): Shape {
  const middle = Array.from({ length: width }, (_, at) => `part ${at}`);
  return [
    ["constructor", []],
    ...middle.map((name): Shape[0] => [name, ["constructor"]]),
    ["end", ["constructor", ...middle]],
  ];
}

test.each([3, 600])(
  "with %i steps side by side, no boxes overlap and each is right of its parents",
  (width) => {
    const { places, arrows, height } = draw(fan(width));
    for (const { from, to } of arrows)
      expect(places.get(to)!.x).toBeGreaterThan(places.get(from)!.x + BOX.width);
    const tops = [...places]
      .filter(([name]) => name.startsWith("part"))
      .map(([, { y }]) => y)
      .sort((a, b) => a - b);
    expect(tops.slice(1).every((top, at) => top >= tops[at]! + BOX.height)).toBe(true);
    expect(height).toBeGreaterThan(tops.at(-1)! + BOX.height);
    expect(arrows).toHaveLength(2 * width + 1);
  },
);

test("the arrow keys reach every step", () => {
  const { places } = draw(fan(5));
  const reached = new Set(["constructor"]);
  for (const name of reached) {
    for (const [dx, dy] of [
      [1, 0],
      [0, 1],
      [0, -1],
    ] as const)
      reached.add(neighbour(places, name, dx, dy) ?? name);
  }
  expect(reached.size).toBe(7);
});
