import { expect, test } from "vitest";

import { checkPath } from "./paths";

test.each([{ delivery_id: ".." }, { webhook_id: "." }, { task_id: "9f2c1e/metrics" }, { task_id: "rows" }])(
  "%j, which would lead to another route, is not found",
  (ids) => expect(() => checkPath(ids)).toThrow(/^there is no (delivery|webhook|task) "/),
);

test("ids, numbers and a model's name pass", () => {
  expect(() => checkPath({ task_id: "9f2c1e", number: 0, model_id: "org/chat@v1" })).not.toThrow();
});
