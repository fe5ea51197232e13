import { expect, test, vi } from "vitest";

vi.mock("./proof", () => ({ onProofChange: () => {} }));

import { QueryObserver } from "@tanstack/react-query";

import { concerns, noteChanges, optionsOf, queries } from "./queries";

test("a change concerns the reads that name its record, or its whole kind", () => {
  const interests = [
    undefined,
    { model: true as const },
    { task: "ab" },
    { task: ["cd"] },
    { task: true as const },
  ];
  const hit = (kind: "task" | "all", ids: string[]) => interests.map((each) => concerns(each, { kind, ids }));
  expect(hit("task", ["abc"])).toEqual([false, false, true, false, true]);
  expect(hit("task", [])).toEqual([false, false, true, true, true]);
  expect(hit("all", [])).toEqual([false, true, true, true, true]);
});

test("a change that comes during a read is not lost, and a burst costs one more read", async () => {
  vi.useFakeTimers();
  let reads = 0;
  const queryFn = () => new Promise<number>((resolve) => setTimeout(resolve, 1000, ++reads));
  const observer = new QueryObserver(queries, {
    ...optionsOf({ key: ["one"], on: { task: true } }),
    queryFn,
  });
  observer.subscribe(() => {});
  for (let each = 0; each < 50; each++) noteChanges([{ kind: "task", ids: [] }]);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(observer.getCurrentResult().data).toBe(2);
});
