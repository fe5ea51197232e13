/** Columns, sorts and conditions as the API writes them. docs/comparing.md has the grammar. */
import type { Got } from "@/api/types";
import { clean } from "@/parts/pasted";

export type InUse = Got<"ColumnInUse">;
export type Row = Got<"TaskRow">;

export const FIELDS = {
  name: "Name",
  status: "Status",
  project: "Project",
  queue: "Queue",
  user: "User",
  type: "Type",
  priority: "Priority",
  last_iteration: "Step",
  created_at: "Created",
  started_at: "Started",
  ended_at: "Ended",
  updated_at: "Changed",
  duration: "Duration",
};
export type Field = keyof typeof FIELDS;
export const isField = (column: string): column is Field => Object.hasOwn(FIELDS, column);

const COLUMN = /^\s*(?:(param|metric|min|max):\s*)?(?:("(?:[^"\\]|\\.)*")|([^<>=!~"]*))\s*/s;

/** The column that some text starts with, and what follows it. */
export function readColumn(text: string) {
  const [whole, kind = "", quoted, bare = ""] = COLUMN.exec(text)!;
  const name = quoted ? unquoted(quoted) : bare.trim();
  return { kind, name, column: written(kind, name), rest: text.slice(whole.length) };
}

function unquoted(text: string): string {
  try {
    return JSON.parse(text) as string;
  } catch {
    return text;
  }
}

export function written(kind: string, name: string): string {
  const bare = /^[^<>=!~"\p{C}]*$/u.test(name) && name === name.trim();
  return `${kind && `${kind}:`}${bare ? name : JSON.stringify(name)}`;
}

export const sortedBy = (sort: string) => readColumn(sort.replace(/^\s*-/, "")).column;

/** `lr<1e-3` with its column's whole name. Throws an error that is fit to show. */
export function wholeCondition(typed: string, inUse: InUse[]): string {
  const { kind, name, column, rest } = readColumn(clean(typed));
  if (!name || !/^((<=|>=|!=|==|[<>=~])\s*[^<>=!~\s].*)?$/s.test(rest))
    throw new Error("Write a column, one of = != < <= > >= ~, and a value, as in lr<1e-3.");
  if (!kind && isField(name)) return column + rest;
  const candidates = inUse.filter((each) => !kind || (each.kind === "param") === (kind === "param"));
  const fits = (fold: (text: string) => string) => {
    const whole = candidates.filter((each) => fold(each.name) === fold(name));
    return whole.length
      ? whole
      : candidates.filter((each) => `/${fold(each.name)}/`.includes(`/${fold(name)}/`));
  };
  const exact = fits((text) => text);
  const fitting = exact.length ? exact : fits((text) => text.toLowerCase());
  // A script often reports its `lr` as a series too, and the setting is what people mean.
  const settings = fitting.filter((each) => each.kind === "param");
  const found = (settings.length ? settings : fitting).map((each) => written(kind || each.kind, each.name));
  if (found.length > 1)
    throw new Error(
      `"${name}" fits ${found.slice(0, 4).join(", ")}${found.length > 4 ? " and more" : ""}. Give the whole name.`,
    );
  if (!found[0] && !kind) throw new Error(`No task here has a metric or parameter "${name}".`);
  return (found[0] ?? column) + rest;
}

const MOST_CANDIDATES = 40;
const MOST_SUGGESTED = 2;

const hits = (name: string, patterns: RegExp[]) => patterns.filter((pattern) => pattern.test(name)).length;
const TELLING = {
  metric: [/loss|acc|score|f1|reward|perplexity|error|bleu|auc/i, /eval|val|test/i],
  param: [/\/(lr|learning_rate)$/i, /\/(lr|learning_rate|\w*batch_size|epochs|model\w*)$/i],
};

/** The likeliest metrics and parameters to be of interest, best first. */
export function candidatesIn(inUse: InUse[]): string[] {
  return (["metric", "param"] as const).flatMap((kind) =>
    inUse
      .filter((each) => each.kind === kind)
      .map((each) => ({ ...each, worth: each.tasks * (1 + hits(each.name, TELLING[kind])) }))
      .sort((one, other) => other.worth - one.worth)
      .slice(0, MOST_CANDIDATES)
      .map(({ name }) => written(kind, name)),
  );
}

/** Of the candidates, the metrics that recent tasks have and the parameters that tell them apart. */
export function suggested(candidates: string[], recent: Pick<Row, "metrics" | "parameters">[]): string[] {
  const metrics = candidates.filter((column) => recent.some((row) => column in row.metrics));
  const parameters = candidates.filter(
    (column) => new Set(recent.flatMap((row) => row.parameters[column] ?? [])).size > 1,
  );
  return [...metrics.slice(0, MOST_SUGGESTED), ...parameters.slice(0, MOST_SUGGESTED)];
}
