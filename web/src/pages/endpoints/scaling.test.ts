import { expect, test } from "vitest";

import { SCALING, typedChanges } from "./scaling";

test("only what was changed is sent, and an emptied field is refused", () => {
  const before = { min_replicas: "1", idle_after: "15m" };
  expect(typedChanges(SCALING, before, { ...before, min_replicas: "0" })).toEqual({ min_replicas: 0 });
  expect(() => typedChanges(SCALING, before, { ...before, idle_after: " " })).toThrow('"Go idle after"');
});
