import { expect, test } from "vitest";

import type { Got } from "@/api/types";

import { ancestryOf } from "./ancestry";

const model = (id: string, parent: string | null, input_models: string[] = []) =>
  ({ id, parent, adapter: null, origin: { input_models } }) as unknown as Got<"LineageModel">;

test("a base is not also an input, and a shared ancestor unfolds once", () => {
  const root = ancestryOf([
    model("student", "tuned", ["tuned", "teacher"]),
    model("tuned", "base"),
    model("teacher", "base"),
    model("base", null),
  ]);
  expect([root.bases, root.inputs].map((each) => each.map(({ id }) => id))).toEqual([["tuned"], ["teacher"]]);
  expect(
    [root.bases[0]!, root.inputs[0]!].map(({ bases }) => [bases[0]!.id, Boolean(bases[0]!.model)]),
  ).toEqual([
    ["base", true],
    ["base", false],
  ]);
});
