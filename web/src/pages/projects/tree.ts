/** Projects as their names nest them. */
import { sumOf, type Counts } from "@/parts/counts";
import type { Project } from "@/parts/projects";

export interface Branch {
  path: string;
  label: string;
  depth: number;
  /** Absent from a name that only holds other projects. Its `tasks` are then theirs together. */
  project?: Project;
  tasks: Counts;
  activeAt: string | null;
}

interface Node {
  path: string;
  project?: Project;
  inner: Map<string, Node>;
  /** Itself and all below it. */
  within: Project[];
}

const lastChange = (project: Project) => Date.parse(project.active_at ?? project.created_at);
const latest = (projects: Project[]) =>
  projects.reduce((one, other) => (lastChange(other) > lastChange(one) ? other : one));

/** Each is followed by those inside it. */
export function branchesOf(projects: Project[], order: "activity" | "name"): Branch[] {
  const top = new Map<string, Node>();
  for (const project of projects) {
    // A slash at either end, or beside another, parts nothing.
    const parts = project.name.split(/(?<=[^/])\/(?=[^/])/);
    let level = top;
    parts.forEach((part, at) => {
      const node: Node = level.get(part) ?? {
        path: parts.slice(0, at + 1).join("/"),
        inner: new Map(),
        within: [],
      };
      level.set(part, node);
      node.within.push(project);
      if (at === parts.length - 1) node.project = project;
      level = node.inner;
    });
  }
  const walk = (level: Map<string, Node>, depth: number): Branch[] =>
    [...level]
      .map(([label, node]) => ({ label, newest: latest(node.within), ...node }))
      .sort(
        (one, other) =>
          (order === "activity" && lastChange(other.newest) - lastChange(one.newest)) ||
          one.label.localeCompare(other.label),
      )
      .flatMap(({ label, path, project, inner, within, newest }) => [
        {
          path,
          label,
          depth,
          project,
          tasks: project?.tasks ?? sumOf(within.map(({ tasks }) => tasks)),
          activeAt: (project ?? newest).active_at,
        },
        ...walk(inner, depth + 1),
      ]);
  return walk(top, 0);
}
