import { expect, test } from "vitest";

import { filesOf } from "./diff";

test("a diff is cut into files, and a removed line that looks like a header stays a line", () => {
  const files = filesOf(
    [
      ...["diff --git a/q.sql b/q.sql", "index 1..2", "--- a/q.sql", "+++ b/q.sql"],
      ...["@@ -4,2 +7,2 @@", " a", "--- a comment", "+b"],
      ...["diff --git a/x.png b/x.png", "Binary files differ", ""],
    ].join("\n"),
  );
  expect(
    files.map(({ path, lines }) => [path, lines.map(({ kind, number }) => `${kind} ${number ?? ""}`)]),
  ).toEqual([
    ["q.sql", ["note ", "kept 7", "removed 5", "added 8"]],
    ["x.png", ["note "]],
  ]);
});
