import { expect, test } from "vitest";

import { cell } from "./usageCsv";

test.each([
  ['=HYPERLINK("x","y")', `"'=HYPERLINK(""x"",""y"")"`],
  [" @sum", "' @sum"],
  ["-1", "'-1"],
  ["a;=1", '"a;=1"'],
  ["two\nlines", '"two\nlines"'],
  ["a-b", "a-b"],
  [null, ""],
  [0, "0"],
  [100, "100"],
  [1e-6, "0.000001"],
])("%j is written as %j", (value, written) => expect(cell(value)).toBe(written));
