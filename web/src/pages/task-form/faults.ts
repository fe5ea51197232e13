/** What is wrong with the form, by field. The API is the judge of most; this covers what it cannot see. */
import { clean } from "@/parts/pasted";
import { sentence } from "@/ui/format";

import type { Fields } from "./fields";
import { isFilled, parameterName } from "./stating";
import { splitWords } from "./words";

export type Faults = Record<string, string>;

const REPOSITORY = /^((https?|ssh|git):\/\/\S+|(file:\/\/)?\/.*|(\w[\w.+-]*@)?[\w.[\]:-]+:(?![:-]|\/\/).+)$/;
const BAD_REF = /^[-/]|[\s~^:?*[\\]|\.\.|@\{/;
const VARIABLE = /^[A-Za-z_]\w*$/;

/** A draft may lack a command, but a new task or one that is sent to a queue may not. */
export function faultsIn(fields: Fields, mustRun: boolean): Faults {
  const faults: Faults = {};
  const expect = (field: string, holds: unknown, words: string) => {
    if (!holds) faults[field] ??= words;
  };
  const repository = clean(fields.repository);
  const isScript = fields.runs === "script";
  if (fields.source === "git") {
    const needed = (isScript && mustRun) || clean(fields.ref + fields.commit);
    expect("repository", repository || !needed, "Give the URL of the git repository.");
    expect(
      "repository",
      !repository || REPOSITORY.test(repository),
      "Write it as https://HOST/PATH or USER@HOST:PATH.",
    );
    expect("ref", !BAD_REF.test(clean(fields.ref)), `Git allows no ${fields.refKind} of that name.`);
    expect("commit", /^([0-9a-f]{4,64})?$/i.test(clean(fields.commit)), "Give its id, such as 9f2c1e7.");
  }
  expect("folder", fields.source !== "folder" || clean(fields.folder), "Give the folder.");
  const line = isScript ? "arguments" : "command";
  try {
    const words = splitWords(fields[line]);
    if (isScript)
      expect("script", clean(fields.script) || !(mustRun || words.length), "Name the script to run.");
    else expect("command", words.length || !mustRun, "Give the command to run.");
  } catch (error) {
    faults[line] = (error as Error).message;
  }
  expect(
    "script",
    !isScript || !/^python[\d.]* |\.py\s/.test(clean(fields.script)),
    "Give only the file here, and the rest under Arguments.",
  );
  expect(
    "requirements",
    fields.packagesFrom !== "list" || clean(fields.requirements),
    "List at least one package.",
  );
  expect(
    "requirementsFile",
    fields.packagesFrom !== "file" || clean(fields.requirementsFile),
    "Name the file.",
  );
  expect(
    "image",
    /^([A-Za-z0-9][\w./:@+-]*)?$/.test(clean(fields.image)),
    "Write it as REGISTRY/NAME:TAG, with no spaces.",
  );
  for (const field of ["gpu", "cpu"] as const)
    expect(field, /^(\d+\.?\d*|\.\d+)?$/.test(clean(fields[field])), "Give a number, such as 2 or 0.5.");
  for (const field of ["nodes", "processes", "priority", "retries"] as const)
    expect(field, /^(-?\d+)?$/.test(clean(fields[field])), "Give a whole number.");
  expect(
    "checkpointMarker",
    !clean(fields.checkpointMarker) || clean(fields.checkpointDir),
    "It needs a checkpoint folder.",
  );

  for (const list of ["env", "volumes", "datasets", "models", "newParameters"] as const)
    fields[list].forEach((row, at) =>
      expect(`${list}.${at}.name`, clean(row.name) || !isFilled(row), "Give a name."),
    );
  fields.datasets.forEach(({ version }, at) =>
    expect(`datasets.${at}.version`, /^\d*$/.test(clean(version)), "Give a number."),
  );
  const variables = fields.env.map(({ name }) => clean(name));
  variables.forEach((name, at) => {
    expect(`env.${at}.name`, !name || VARIABLE.test(name), "Use letters, digits and _ only.");
    expect(`env.${at}.name`, !name || variables.indexOf(name) === at, "It is set twice.");
  });
  const known = new Set(fields.parameters.map(({ section, name }) => `${section}/${name}`));
  fields.newParameters.forEach(({ name }, at) => {
    if (!clean(name)) return;
    expect(`newParameters.${at}.name`, !known.has(parameterName(name)), "It is listed already.");
    known.add(parameterName(name));
  });
  return faults;
}

const FIELD_AT: Record<string, keyof Fields> = {
  name: "name",
  project: "project",
  cwd: "folder",
  "code.repository": "repository",
  "code.working_dir": "workingDir",
  "packages.file": "requirementsFile",
  "container.image": "image",
  "resources.gpu": "gpu",
  "resources.cpu": "cpu",
  "resources.memory": "memory",
  time_limit: "timeLimit",
  nodes: "nodes",
  processes: "processes",
  priority: "priority",
  retries: "retries",
  output_model: "outputModel",
  checkpoint_dir: "checkpointDir",
  checkpoint_marker: "checkpointMarker",
};

/** The fields that a refusal names. The API writes `place: fault; place: fault`. */
export function faultsNamed(message: string, fields: Fields): Faults {
  const at = fields.parameters.findIndex(({ section, name }) => message.startsWith(`${section}/${name}: `));
  const parameter = fields.parameters[at];
  if (parameter)
    return {
      [`parameters.${at}.value`]: sentence(message.slice(`${parameter.section}/${parameter.name}: `.length)),
    };
  const named = message.split(/; (?=[\w.]+: )/).map((part) => /^([\w.]+): (.*)/s.exec(part) ?? []);
  return Object.fromEntries(
    named.flatMap(([, place = "", words = ""]) =>
      Object.hasOwn(FIELD_AT, place) ? [[FIELD_AT[place]!, sentence(words)]] : [],
    ),
  );
}
