import { expect, test } from "vitest";

import { rowsOf, withoutOverdrawn, type Entry } from "./rows";

function rows(...written: [text: string, end: Entry["end"], node?: number][]) {
  const entries = written.map(([text, end, node = 0], at): Entry => {
    return { number: at + 1, attempt: 1, node, nodes: 2, stream: "stdout", time: 0, text, end };
  });
  return rowsOf(withoutOverdrawn(entries));
}
const texts = (...written: Parameters<typeof rows>) => rows(...written).map(({ text }) => text);

test("a line's pieces are joined, whatever another node writes between them", () => {
  expect(texts(["a", ""], ["other", "\n", 1], ["b", "\n"], ["c", "\n"])).toEqual(["ab", "other", "c"]);
});

test("a progress bar shows only its latest state", () => {
  expect(texts(["start", "\n"], ["1", ""], ["0%", "\r"], ["x", "\r", 1], ["20%", "\r"])).toEqual([
    "start",
    "x",
    "20%",
  ]);
  expect(texts(["50%", "\r"], ["100%", "\r"], ["", "\n"], ["done", "\n"])).toEqual(["100%", "done"]);
});

test("a colour that is left on holds for its own node's next lines", () => {
  const styles = rows(["\x1b[31ma", "\n"], ["b", "\n", 1], ["c", "\n"], ["d", "\n"]).map(
    ({ style }) => style?.color,
  );
  expect(styles).toEqual([undefined, undefined, 1, 1]);
});
