/** What the form holds, all as it is typed, and how a task fills it. */
import type { UseFormReturnType } from "@mantine/form";

import type { Got } from "@/api/types";

import { joinWords } from "./words";

export type Task = Got<"Task">;
export type Fields = ReturnType<typeof blank>;
export type Form = UseFormReturnType<Fields>;

export interface ParameterField extends Omit<Got<"Parameter">, "value"> {
  section: string;
  name: string;
  value: string;
  removed: boolean;
}

export const blank = (project = "") => ({
  name: "",
  project,
  type: "training" as Task["type"],
  tags: [] as string[],
  comment: "",
  /** Only a draft can have a snapshot, or a folder on the nodes. */
  source: "git" as "git" | "snapshot" | "folder",
  repository: "",
  refKind: "branch" as "branch" | "tag",
  ref: "",
  commit: "",
  repositorySecret: null as string | null,
  workingDir: "",
  folder: "",
  runs: "script" as "script" | "command",
  script: "",
  arguments: "",
  command: "",
  packagesFrom: "code" as "code" | "list" | "file" | "node",
  requirements: "",
  requirementsFile: "",
  image: "",
  gpu: "",
  cpu: "",
  memory: "",
  timeLimit: "",
  nodes: "",
  launcher: null as Task["launcher"],
  processes: "",
  priority: "",
  retries: "",
  preemptible: true,
  requeue: true,
  env: [] as { name: string; value: string }[],
  secrets: [] as string[],
  volumes: [] as { name: string; path: string }[],
  datasets: [] as { name: string; version: string; path: string }[],
  models: [] as { name: string; path: string }[],
  outputModel: "",
  checkpointDir: "",
  checkpointMarker: "",
  parameters: [] as ParameterField[],
  newParameters: [] as { name: string; value: string }[],
});

export function fieldsOf(task: Task): Fields {
  const { code, command, packages, resources } = task;
  const isScript = !command.length || (command[0] === "python" && command[1] === code.entry_point);
  const listed = packages.requirements === null ? "code" : packages.requirements.trim() ? "list" : "node";
  return {
    ...blank(task.project),
    name: task.name,
    type: task.type,
    tags: task.tags,
    comment: task.comment,
    source: task.cwd ? "folder" : code.snapshot ? "snapshot" : "git",
    repository: code.repository ?? "",
    refKind: code.tag ? "tag" : "branch",
    ref: code.tag ?? code.branch ?? "",
    commit: code.commit ?? "",
    repositorySecret: code.secret,
    workingDir: shown(code.working_dir, "."),
    folder: task.cwd ?? "",
    runs: isScript ? "script" : "command",
    script: isScript ? (command[1] ?? "") : "",
    arguments: isScript ? joinWords(command.slice(2)) : "",
    command: joinWords(command),
    packagesFrom: packages.file ? "file" : listed,
    requirements: packages.requirements ?? "",
    requirementsFile: packages.file ?? "",
    image: task.container.image ?? "",
    gpu: shown(resources.gpu),
    cpu: shown(resources.cpu),
    memory: writtenSize(resources.memory),
    timeLimit: writtenTime(task.time_limit),
    nodes: shown(task.nodes, 1),
    launcher: task.launcher,
    processes: shown(task.processes),
    priority: shown(task.priority, 0),
    retries: shown(task.retries, 0),
    preemptible: task.preemptible,
    requeue: task.requeue,
    env: Object.entries(task.env).map(([name, value]) => ({ name, value })),
    secrets: task.secrets,
    volumes: task.volumes.map(({ name, path }) => ({ name, path: shown(path) })),
    datasets: task.datasets.map(({ name, version, path }) => ({
      name,
      version: shown(version),
      path: shown(path),
    })),
    models: task.input_models.map(({ model_id, path }) => ({ name: model_id, path: shown(path) })),
    outputModel: task.output_model ?? "",
    checkpointDir: task.checkpoint_dir ?? "",
    checkpointMarker: task.checkpoint_marker ?? "",
    parameters: Object.entries(task.parameters)
      .flatMap(([section, named]) =>
        Object.entries(named).map(([name, each]) => ({
          ...each,
          section,
          name,
          value: each.value ?? "None",
          removed: false,
        })),
      )
      .sort((one, other) => one.section.localeCompare(other.section) || one.name.localeCompare(other.name)),
  };
}

const shown = (value: string | number | null, usual?: string | number) =>
  value === null || value === usual ? "" : String(value);

/** Exact, and in a form that the API reads. */
export function writtenSize(bytes: number | string | null): string {
  if (typeof bytes !== "number") return bytes ?? "";
  const units = Object.entries({ Gi: 2 ** 30, G: 1e9, Mi: 2 ** 20, M: 1e6 });
  const [unit, size] = units.find(([, each]) => bytes % each === 0) ?? ["", 1];
  return `${bytes / size}${unit}`;
}

export function writtenTime(seconds: number | string | null): string {
  if (typeof seconds !== "number") return seconds ?? "";
  const parts = [
    Math.floor(seconds / 3600),
    Math.floor(seconds / 60) % 60,
    Number((seconds % 60).toFixed(6)),
  ];
  return parts.map((part, at) => (part ? `${part}${"hms"[at]}` : "")).join("");
}
