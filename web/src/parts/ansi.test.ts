import { expect, test } from "vitest";

import { styled, withoutCodes } from "./ansi";

const shown = (line: string) => styled(line).spans.map(({ text }) => text);

test("colours become styles, and one that is left on carries over", () => {
  const { spans, style } = styled("a\x1b[1;31mb\x1b[0mc\x1b[92m");
  expect(spans.map((span) => span.style)).toEqual([{}, { bold: true, color: 1 }, {}]);
  expect(style).toEqual({ color: 10 });
});

test("colours beyond the sixteen become the nearest of them", () => {
  const colorOf = (code: string) => styled(`\x1b[${code}m`).style.color;
  expect(["38;5;196", "38;2;10;20;250", "38:2::0:200:0", "38;5;236"].map(colorOf)).toEqual([1, 4, 2, 8]);
});

test("a line that is drawn over shows its last state", () => {
  expect(shown("10%\r\x1b[2K20%\r")).toEqual(["20%"]);
  expect(shown("step 1\b2")).toEqual(["step ", "2"]);
});

test("links, titles and cursor moves leave only their text", () => {
  expect(withoutCodes("\x1b]8;;http://x\x1b\\here\x1b]8;;\x07\x1b[2A\x1b(B\tok\x1b[3")).toBe("here\tok");
});
