/** Tasks as rows of values, one for each task. */
import type { Got } from "@/api/types";
import { bytes, duration, shellWord, shortId } from "@/ui/format";

type Task = Got<"Task">;

export const MOST_COMPARED = 10;

export interface Aspect<Value = string> {
  name: string;
  /** Undefined where a task lacks it. */
  values: (Value | undefined)[];
}

export const differs = ({ values }: Aspect<unknown>) => new Set(values).size > 1;

/** In the order in which the names first appear. */
export function aspectsOf<Value>(each: [name: string, value: Value | null | undefined][][]): Aspect<Value>[] {
  const held = each.map((entries) => new Map(entries));
  return [...new Set(each.flat().map(([name]) => name))]
    .map((name) => ({ name, values: held.map((values) => values.get(name) ?? undefined) }))
    .filter(({ values }) => values.some((value) => value !== undefined));
}

export const byName = <Value>(aspects: Aspect<Value>[]) =>
  aspects.toSorted((one, other) => one.name.localeCompare(other.name));

type Entries = [string, string | null | undefined][];

export const parametersOf = (task: Task): Entries => [
  ...Object.entries(task.parameters).flatMap(([section, named]) =>
    Object.entries(named).map(([name, { value }]): [string, string] => [
      `${section}/${name}`,
      value ?? "None",
    ]),
  ),
  ...Object.entries(task.configuration).map(([name, { value }]): [string, string] => [
    `Configuration: ${name}`,
    value,
  ]),
];

export const codeOf = ({ code, ...task }: Task): Entries => [
  ["Repository", code.repository],
  ["Branch", code.branch],
  ["Tag", code.tag],
  ["Commit", code.commit],
  ["Uncommitted changes", code.diff || null],
  ["Stored copy", code.snapshot && `${code.snapshot.digest.slice(0, 12)} (${bytes(code.snapshot.size)})`],
  ["Working directory", task.cwd ?? code.working_dir],
  ["Command", task.command.map(shellWord).join(" ") || null],
  ["Datasets", listed(task.datasets.map(({ name, version }) => `${name}@${version ?? "newest"}`))],
  [
    "Input models",
    listed(task.input_models.map(({ model_id }) => (model_id.length === 32 ? shortId(model_id) : model_id))),
  ],
  ["Volumes", listed(task.volumes.map(({ name }) => name))],
  ["Secrets", listed(task.secrets)],
  ...Object.entries(task.env).map(([name, value]): [string, string] => [`Variable ${name}`, value]),
];

const listed = (names: string[]) => names.toSorted().join(", ") || null;

/** What it installed if it has run, and otherwise what it asks for. */
export function packagesOf({ packages, container }: Pick<Task, "packages" | "container">): Entries {
  const text =
    packages.resolved?.requirements ?? packages.requirements ?? packages.in_use?.requirements ?? "";
  const lines = text.split("\n").map((line) => line.replace(/(^|\s)(#|--hash).*|\\\s*$/, "").trim());
  const versions = lines.filter(Boolean).map((line): [string, string] => {
    const [, name, version] = /^(\w[\w.-]*)(?:\s*==\s*|\s*(?=[<>=!~@;[]|$))(.*)/.exec(line) ?? [];
    return name ? [name.toLowerCase().replace(/[_.]+/g, "-"), version || "any"] : [line, "listed"];
  });
  return [
    ["Image", container.image],
    ["Platform", packages.resolved?.platform],
    ["Requirements file", packages.file],
    ...versions.sort(([one], [other]) => one.localeCompare(other)),
  ];
}

/** What its last attempt was given, since the queue fills in what a task leaves out. */
export function resourcesOf(task: Task): Entries {
  const attempt = task.status === "draft" ? undefined : task.attempts.at(-1);
  const { gpu, cpu, memory } = attempt?.resources ?? task.resources;
  const limit = attempt?.time_limit ?? task.time_limit;
  return [
    ["Queue", task.queue],
    ["Cluster", attempt && (attempt.cluster ?? "Its owner's machine")],
    ["GPUs", gpu ? String(gpu) : null],
    ["GPU type", attempt?.gpu_type],
    ["CPUs", cpu?.toString()],
    ["Memory", typeof memory === "number" ? bytes(memory) : memory],
    ["Nodes", String(task.nodes)],
    ["Launcher", task.launcher],
    ["Processes on each node", task.processes?.toString()],
    ["Time limit", typeof limit === "number" ? duration(limit) : limit],
    ["Priority", String(task.priority)],
    ["Attempts", String(task.attempts.length)],
  ];
}
