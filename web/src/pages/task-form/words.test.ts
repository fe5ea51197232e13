import { expect, test } from "vitest";

import { joinWords, splitWords } from "./words";

test("a command is split as a shell would, and nothing is expanded", () => {
  expect(splitWords(`a  'b c' "d \\"e\\" \\n" f\\ g '' --x="1 2" $HOME *`)).toEqual([
    "a",
    "b c",
    'd "e" \\n',
    "f g",
    "",
    "--x=1 2",
    "$HOME",
    "*",
  ]);
});

test("a command pasted over several lines reads as one", () => {
  expect(splitWords("\ufeff python a.py \\ \r\n  --lr\u00a01 \\\r\n --fast\r\n")).toEqual([
    "python",
    "a.py",
    "--lr",
    "1",
    "--fast",
  ]);
});

test("any words come back as they were", () => {
  const words = ["python", "-c", "print('a')\nprint(\"b\\\n\")", "", "|", " é ", "a\\"];
  expect(splitWords(joinWords(words))).toEqual(words);
});

test.each([
  ["echo 'a", "A ' is not closed"],
  ["echo a\\", "backslash"],
  ["make && run", "No shell runs this"],
])("%s is refused", (text, words) => {
  expect(() => splitWords(text)).toThrow(words);
});
