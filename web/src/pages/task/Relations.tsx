import { Stack } from "@mantine/core";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import { traceOf } from "@/parts/journeyRows";
import { TaskLink } from "@/parts/TaskLink";
import { withQuery } from "@/ui/address";
import { Facts } from "@/ui/Facts";
import { plural, shortId } from "@/ui/format";
import { ErrorNotice } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Name } from "@/ui/Table";

import { useDatasetsMade, useDatasetsTaken, useModelsMade } from "./made";
import type { Task } from "./task";

const MOST_LINKS = 4;

/** What a task belongs to, took and made. */
export function Relations({ task }: { task: Task }) {
  const reads = [useModelsMade(task.id), useDatasetsMade(task.id), useDatasetsTaken(task.id)] as const;
  const [{ data: models = [] }, { data: made = [] }, { data: taken = [] }] = reads;
  const endpoint = task.system_tags.find((tag) => /^endpoint:[0-9a-f]{32}$/.test(tag))?.split(":")[1];
  const artifacts = Object.keys(task.artifacts).length;
  const links = (all: [name: string, to: string][], rest = `/tasks/${task.id}/outputs`) =>
    all.length > 0 && (
      <Stack gap={2} align="flex-start">
        {[...all.slice(0, MOST_LINKS), ...(all.length > MOST_LINKS ? [["and more", rest]] : [])].map(
          ([name, to], at) => (
            <Name key={at} to={to!} width={260}>
              {name!}
            </Name>
          ),
        )}
      </Stack>
    );
  const execution = `/tasks/${task.id}/execution`;
  return (
    <Section title="Related">
      <ErrorNotice error={reads.find(({ data, error }) => error && !data)?.error} />
      <Facts
        rows={[
          ["Project", links([[task.project, withQuery("/tasks", { project: task.project })]])],
          ["Step of", task.system_tags.includes("pipeline") && <Run task={task} kind="pipelines" />],
          ["Trial of", task.system_tags.includes("sweep") && <Run task={task} kind="sweeps" />],
          ["Replica of", endpoint && links([[`endpoint ${shortId(endpoint)}`, `/endpoints/${endpoint}`]])],
          ["Parent task", task.parent && <TaskLink id={task.parent} />],
          [
            "Models used",
            links(
              task.models.input.map(({ name, id }) => [name, `/models/${id}`]),
              execution,
            ),
          ],
          [
            "Datasets used",
            links(
              taken.map((each) => [`${each.name} v${each.version}`, `/datasets/${each.dataset_id}`]),
              execution,
            ),
          ],
          [
            "Models made",
            links(models.map((each) => [`${each.name} v${each.version}`, `/models/${each.id}`])),
          ],
          [
            "Datasets made",
            links(made.map((each) => [`${each.name} v${each.version}`, `/datasets/${each.id}`])),
          ],
          [
            "Artifacts",
            artifacts > 0 && links([[plural(artifacts, "artifact"), `/tasks/${task.id}/outputs`]]),
          ],
        ]}
      />
    </Section>
  );
}

/** A task does not name its run, but shares its trace. If that does not single one out, this leads to the list. */
function Run({ task: { project, traceparent }, kind }: { task: Task; kind: "pipelines" | "sweeps" }) {
  const { data = [] } = useLive({
    key: ["task runs", kind, project, traceparent],
    read: async (signal) =>
      (await answer(api.GET(`/api/v1/${kind}`, { params: { query: { project } }, signal }))).items,
  });
  const [run, other] = data.filter((each) => traceOf(each.traceparent) === traceOf(traceparent));
  if (!run || other) return <Name to={`/${kind}`}>{`one of the ${kind}`}</Name>;
  return (
    <Name to={`/${kind}/${run.id}`} width={260}>
      {run.name}
    </Name>
  );
}
