import { expect, test } from "vitest";

import { csvOf, sortedBy, tableIn } from "./tables";

test("cells that JSON cannot hold are read, and what is no table is told apart", () => {
  const rows = [[{ float: "NaN" }, { int: "1152921504606846976" }, { seconds: 60 }, null]];
  expect(tableIn(JSON.stringify({ columns: ["a"], rows }))?.rows).toEqual([
    [NaN, "1152921504606846976", "60 s", null],
  ]);
  expect(tableIn('{"rows": 3}')).toBeNull();
});

test("numbers sort as numbers, even from a CSV file, and gaps go last", () => {
  expect(sortedBy([[null], ["0.25"], [NaN], ["0.5"], [-1]], 0, -1).flat()).toEqual([
    "0.5",
    "0.25",
    -1,
    null,
    NaN,
  ]);
});

test("a download keeps text from being run as a formula", () => {
  expect(csvOf({ columns: ["=a", "b"], rows: [[-1, '@x,"y"']] })).toBe(`'=a,b\r\n-1,"'@x,""y"""\r\n`);
  expect(csvOf({ columns: ["a;=1", " =1", "-0.5"], rows: [] })).toBe(`"a;=1",' =1,-0.5\r\n`);
});
