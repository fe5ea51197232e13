/** The short facts of how a task is run. */
import { Code, Stack, Text } from "@mantine/core";
import type { ReactNode } from "react";

import { Snippet } from "@/ui/Copy";
import { Facts } from "@/ui/Facts";
import { count, duration, NONE, plural, shape, shellWord, shortId } from "@/ui/format";
import { Section } from "@/ui/Section";
import { Name } from "@/ui/Table";

import { useDatasetsTaken } from "./made";
import { currentAttempt, type Task } from "./task";

const path = (text: string | null) => text && <Code>{text}</Code>;

export function Placement({ task }: { task: Task }) {
  const attempt = currentAttempt(task);
  const asked = shape(task.resources);
  const limit = task.time_limit ?? attempt?.time_limit;
  return (
    <Section title="Resources and image">
      <Facts
        rows={[
          ["Asked for", asked === NONE ? "The queue's default" : asked],
          [
            "Given",
            attempt?.cluster && [shape(attempt.resources), attempt.gpu_type].filter(Boolean).join(" · "),
          ],
          ["Nodes", count(task.nodes)],
          ["Launcher", task.launcher],
          ["Processes a node", task.processes],
          ["Only on cluster", task.cluster],
          ["Image", path(task.container.image) ?? "The queue's, if it has one"],
          ["Container arguments", path(task.container.arguments)],
          ["Time limit", limit ? duration(limit) : attempt ? "None" : "The queue's"],
          ["Priority", count(task.priority)],
          ["May be preempted", task.preemptible ? "Yes" : "No"],
          ["If interrupted", task.requeue ? "It goes back to its queue" : "It fails"],
          [
            "After its own error",
            task.retries ? `It runs again, up to ${plural(task.retries, "time")}` : "It fails",
          ],
          ["Warned with", task.stop_signal],
        ]}
      />
    </Section>
  );
}

export function Inputs({ task }: { task: Task }) {
  const taken = useDatasetsTaken(task.id).data ?? [];
  const list = (items: ReactNode[]) =>
    items.length > 0 && (
      <Stack gap={2}>
        {items.map((item, at) => (
          <div key={at}>{item}</div>
        ))}
      </Stack>
    );
  const at = (where: string | null | undefined) => where && <> at {path(where)}</>;
  const declared = (name: string) => task.datasets.find((each) => each.name === name);
  const datasets = [
    ...taken.map(({ dataset_id, name, version, outdated }) => (
      <>
        <Name to={`/datasets/${dataset_id}`} width={220}>{`${name} v${version}`}</Name>
        {at(declared(name)?.path)}
        {outdated && " (there is a newer version)"}
      </>
    )),
    ...task.datasets
      .filter(({ name, version }) => !taken.some((each) => each.name === name && each.version === version))
      .map(({ name, version, path }) => (
        <>
          {name} {version && `v${version}`}
          {at(path)}
        </>
      )),
  ];
  const models = [
    ...new Set([...task.input_models.map((each) => each.model_id), ...task.models.input.map(({ id }) => id)]),
  ];
  const files = Object.keys(task.inputs);
  const variables = Object.entries(task.env).map(([name, value]) => `${name}=${shellWord(value)}`);
  const rows: [string, ReactNode][] = [
    ["Datasets", list(datasets)],
    [
      "Models",
      list(
        models.map((id) => (
          <>
            <Name to={`/models/${id}`} width={220}>
              {task.models.input.find((each) => each.id === id)?.name ?? shortId(id)}
            </Name>
            {at(task.input_models.find((each) => each.model_id === id)?.path)}
          </>
        )),
      ),
    ],
    [
      "Volumes",
      list(
        task.volumes.map(({ name, path }) => (
          <>
            {name}
            {at(path ?? name)}
          </>
        )),
      ),
    ],
    [
      "Files",
      list([
        ...files.slice(0, 20).map(path),
        ...(files.length > 20 ? [`and ${count(files.length - 20)} more`] : []),
      ]),
    ],
    ["Secrets", list(task.secrets.map(path))],
    ["Checkpoint folder", path(task.checkpoint_dir)],
    ["Checkpoint volume", path(task.checkpoint_volume)],
    ["Output model", path(task.output_model)],
    ["Metrics folders", list(task.metrics_dirs.map(path))],
    ["Results go to", path(task.output_uri)],
    [
      "Variables",
      variables.length > 0 && <Snippet text={variables.join("\n")} what="the variables" height={200} />,
    ],
  ];
  return (
    <Section title="Data and variables">
      {rows.some(([, value]) => Boolean(value)) ? (
        <Facts rows={rows} />
      ) : (
        <Text size="sm" c="dimmed">
          It takes no datasets, models, volumes, secrets or variables.
        </Text>
      )}
    </Section>
  );
}
