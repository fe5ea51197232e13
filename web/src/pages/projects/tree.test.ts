import { expect, test } from "vitest";

import { sumOf } from "@/parts/counts";
import type { Project } from "@/parts/projects";

import { branchesOf } from "./tree";

const project = (name: string, day: number) =>
  ({ name, active_at: `2026-01-0${day}T00:00:00Z`, tasks: { ...sumOf([]), running: day } }) as Project;
const projects = [project("A", 2), project("B/x", 1), project("B/y", 3), project("/A", 1)];

test("names nest, and the branch with the latest activity comes first", () => {
  expect(
    branchesOf(projects, "activity").map(({ path, depth, tasks }) => [path, depth, tasks.running]),
  ).toEqual([
    ["B", 0, 4],
    ["B/y", 1, 3],
    ["B/x", 1, 1],
    ["A", 0, 2],
    ["/A", 0, 1],
  ]);
});
