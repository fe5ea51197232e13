import { expect, test } from "vitest";

import type { Got } from "@/api/types";

import { BLANK, recipeChoice, type Draft } from "./recipe";

const engine = {
  name: "own",
  command: ["{adapters}"],
  with_adapters: null,
  options: { size: { type: "integer" }, mode: { type: "string" } },
} as unknown as Got<"Engine">;
const legal = { row: "1", name: "legal", model: "legal@champion" };
const draft: Draft = {
  ...BLANK,
  model: "chat@champion",
  options: { size: "4", mode: "fast" },
  adapters: [legal],
};
const before = { draft, engine: "own" };

test("an edit names only what changed, and removes with null", () => {
  expect(recipeChoice(draft, engine, before)).toEqual({ options: {}, resources: {}, adapters: {} });
  const edited = {
    ...draft,
    model: "chat@latest",
    options: { size: "", mode: "fast" },
    args: "--x 'a b'",
    resources: { gpu: "0.5" },
    adapters: [],
  };
  expect(recipeChoice(edited, engine, before)).toEqual({
    model_id: "chat@latest",
    follow: true,
    options: { size: null },
    args: ["--x", "a b"],
    resources: { gpu: 0.5 },
    adapters: { legal: null },
  });
});

test("another engine takes only the options that it has", () => {
  const other = { ...engine, name: "other", options: { size: engine.options.size! } };
  expect(recipeChoice(draft, other).options).toEqual({ size: "4" });
  expect(recipeChoice(draft, other, before)).toMatchObject({ engine: "other", options: { mode: null } });
});

test("two adapters cannot share a name", () => {
  expect(() => recipeChoice({ ...draft, adapters: [legal, { ...legal, row: "2" }] }, engine)).toThrow(
    '"legal"',
  );
});
