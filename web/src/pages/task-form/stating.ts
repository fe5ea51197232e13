/** The task that the form states, and the least edit that takes a draft there. */
import type { Sent } from "@/api/types";
import { clean, cleanLines, cleanProject } from "@/parts/pasted";

import type { Fields } from "./fields";
import { joinWords, splitWords } from "./words";

type Json = Record<string, unknown>;

const text = (typed: string) => clean(typed) || null;
const number = (typed: string) => (text(typed) === null ? null : Number(clean(typed)));

/** Rows that were added and never filled in count for nothing. */
export const isFilled = (row: Record<string, string>) => Object.values(row).some(text);

function commandOf(fields: Fields): string[] {
  if (fields.runs === "command") return splitWords(fields.command);
  return text(fields.script) ? ["python", clean(fields.script), ...splitWords(fields.arguments)] : [];
}

/** As `Task.create` names a script, and `crossdock run` a command. */
export function usualName(fields: Fields): string {
  if (fields.runs === "script") return clean(fields.script).replace(/^.*\/|\.[^./]*$/g, "");
  return clean(fields.command).replace(/\s+/g, " ").slice(0, 100);
}

/** The fields must have no faults. */
export function specOf(fields: Fields): Sent<"NewTask"> {
  const ref = text(fields.ref);
  const origin = {
    repository: text(fields.repository),
    branch: fields.refKind === "branch" ? ref : null,
    tag: fields.refKind === "tag" ? ref : null,
    commit: text(fields.commit),
    secret: fields.repositorySecret,
  };
  const command = commandOf(fields);
  return {
    name: text(fields.name) ?? (usualName(fields) || joinWords(command).slice(0, 100)),
    project: cleanProject(fields.project) || "Default",
    type: fields.type,
    tags: [...new Set(fields.tags.map(clean).filter(Boolean))],
    comment: clean(fields.comment),
    command,
    code: {
      ...(fields.source === "git" && origin),
      working_dir: text(fields.workingDir) ?? ".",
      entry_point: fields.runs === "script" ? text(fields.script) : null,
    },
    cwd: fields.source === "folder" ? text(fields.folder) : null,
    packages: {
      file: fields.packagesFrom === "file" ? text(fields.requirementsFile) : null,
      requirements: { list: cleanLines(fields.requirements), node: "", code: null, file: null }[
        fields.packagesFrom
      ],
    },
    container: { image: text(fields.image) },
    resources: { gpu: number(fields.gpu), cpu: number(fields.cpu), memory: text(fields.memory) },
    time_limit: text(fields.timeLimit),
    nodes: number(fields.nodes) ?? 1,
    launcher: fields.launcher,
    processes: number(fields.processes),
    priority: number(fields.priority) ?? 0,
    retries: number(fields.retries) ?? 0,
    preemptible: fields.preemptible,
    requeue: fields.requeue,
    env: Object.fromEntries(
      fields.env.filter(isFilled).map(({ name, value }) => [clean(name), clean(value)]),
    ),
    secrets: fields.secrets,
    volumes: fields.volumes
      .filter(isFilled)
      .map(({ name, path }) => ({ name: clean(name), path: text(path) })),
    datasets: fields.datasets
      .filter(isFilled)
      .map(({ name, version, path }) => ({ name: clean(name), version: number(version), path: text(path) })),
    input_models: fields.models
      .filter(isFilled)
      .map(({ name, path }) => ({ model_id: clean(name), path: text(path) })),
    output_model: text(fields.outputModel),
    checkpoint_dir: text(fields.checkpointDir),
    checkpoint_marker: text(fields.checkpointMarker),
  };
}

/** `--learning-rate` is `Args/learning_rate`, as argparse records it. */
export function parameterName(typed: string): string {
  const name = clean(typed);
  return name.includes("/") ? name : `Args/${name.replace(/^-+/, "").replaceAll("-", "_")}`;
}

export function editOf(before: Fields, after: Fields): Required<Sent<"TaskEdit">> {
  const [was, now] = [specOf(before), specOf(after)];
  const patch = mergePatch(was, now);
  // Each group is one choice. Sent in part, it would mix with what the form did not show, or lose its commit.
  const { repository, branch, tag, commit } = now.code!;
  if (Object.keys(patch.code ?? {}).some((name) => ["repository", "branch", "tag", "commit"].includes(name)))
    patch.code = { ...(patch.code as Json), repository, branch, tag, commit };
  if (patch.packages) patch.packages = now.packages;

  const removed = new Map<string, Json>();
  const values: [string, string][] = [];
  after.parameters.forEach(({ section, name, value, type, removed: gone }, at) => {
    // The spaces at the ends of a prompt or a separator are meant.
    const meant = type === "str" ? value : clean(value);
    if (gone) removed.set(section, { ...removed.get(section), [name]: null });
    else if (value !== before.parameters[at]?.value) values.push([`${section}/${name}`, meant]);
  });
  if (removed.size) patch.parameters = Object.fromEntries(removed);
  for (const { name, value } of after.newParameters.filter(isFilled))
    values.push([parameterName(name), clean(value)]);
  return { patch, parameters: Object.fromEntries(values) };
}

const isRecord = (value: unknown): value is Json =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** RFC 7386. */
function mergePatch(before: Json, after: Json): Json {
  const [was, now] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  const changes = [...new Set([...was.keys(), ...now.keys()])].flatMap((name): [string, unknown][] => {
    const [old, value] = [was.get(name), now.get(name)];
    if (!isRecord(old) || !isRecord(value))
      return JSON.stringify(old) === JSON.stringify(value) ? [] : [[name, value ?? null]];
    const inner = mergePatch(old, value);
    return Object.keys(inner).length ? [[name, inner]] : [];
  });
  return Object.fromEntries(changes);
}
