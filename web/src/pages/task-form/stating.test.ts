import { expect, test } from "vitest";

import { faultsIn, faultsNamed } from "./faults";
import { blank, writtenSize, writtenTime, type Fields } from "./fields";
import { editOf } from "./stating";

const lr = {
  section: "Args",
  name: "lr",
  value: "0.1",
  type: "float",
  description: "",
  choices: null,
  optional: false,
  edited: true,
  removed: false,
};
const saved: Fields = {
  ...blank("Chat"),
  name: "Run",
  repository: "https://example.org/a.git",
  ref: "main",
  commit: "9f2c1e77",
  script: "train.py",
  env: [
    { name: "KEPT", value: " as it is " },
    { name: "GONE", value: "1" },
  ],
  parameters: [lr],
};
const edit = (changes: Partial<Fields>) => editOf(saved, { ...saved, ...changes });

test("only what changed is sent", () => {
  expect(edit({})).toEqual({ patch: {}, parameters: {} });
  expect(edit({ gpu: " 0.5", env: [saved.env[0]!, { name: "", value: "" }] }).patch).toEqual({
    resources: { gpu: 0.5 },
    env: { GONE: null },
  });
});

test("a commit that stays is sent with a new branch, since the API would clear it", () => {
  expect(edit({ refKind: "tag", ref: "v1" }).patch).toEqual({
    code: { repository: saved.repository, branch: null, tag: "v1", commit: "9f2c1e77" },
  });
});

test("a stored copy is given up only on request", () => {
  const stored = { ...saved, source: "snapshot" as const };
  expect(editOf(stored, { ...stored, workingDir: "jobs" }).patch).toEqual({ code: { working_dir: "jobs" } });
  expect(editOf(stored, saved).patch.code).toMatchObject({ repository: saved.repository });
});

test("parameters are set, added and left to the script", () => {
  const newParameters = [{ name: "--batch-size", value: "8\r\n" }];
  expect(edit({ parameters: [{ ...lr, value: "1e-3" }], newParameters }).parameters).toEqual({
    "Args/lr": "1e-3",
    "Args/batch_size": "8",
  });
  expect(edit({ parameters: [{ ...lr, removed: true }] })).toEqual({
    patch: { parameters: { Args: { lr: null } } },
    parameters: {},
  });
});

test("amounts are written exactly", () => {
  expect([2 ** 34, 1.5 * 2 ** 30, 5e8, 1234567].map(writtenSize)).toEqual([
    "16Gi",
    "1536Mi",
    "500M",
    "1234567",
  ]);
  expect([5400, 90.5, 172800].map(writtenTime)).toEqual(["1h30m", "1m30.5s", "48h"]);
});

test("each fault is put at its field", () => {
  expect(faultsIn(saved, true)).toEqual({});
  const wrong = {
    repository: "example.org/a",
    ref: "a b",
    gpu: "0,5",
    script: "python train.py",
    env: [saved.env[1]!, saved.env[1]!],
  };
  expect(Object.keys(faultsIn({ ...saved, ...wrong }, true)).sort()).toEqual([
    "env.1.name",
    "gpu",
    "ref",
    "repository",
    "script",
  ]);
  expect(faultsNamed("resources.memory: no size; write it so; time_limit: no time", saved)).toEqual({
    memory: "No size; write it so.",
    timeLimit: "No time.",
  });
});

test("a text parameter keeps the spaces at its ends, and a number does not", () => {
  const sent = (type: string) => edit({ parameters: [{ ...lr, type, value: " 1 " }] }).parameters["Args/lr"];
  expect([sent("str"), sent("float")]).toEqual([" 1 ", "1"]);
});
