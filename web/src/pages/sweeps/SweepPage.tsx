import { Anchor, Button, SimpleGrid, Text } from "@mantine/core";
import { Link, useParams } from "react-router";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { Curves } from "@/parts/Curves";
import { RunPage } from "@/parts/runs/RunPage";
import { Tally } from "@/parts/runs/Tally";
import { briefValue, valueText } from "@/parts/runs/values";
import { withQuery } from "@/ui/address";
import { Facts } from "@/ui/Facts";
import { count, figure, plural, sentence, shortId } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Notice, Prose } from "@/ui/Notice";
import { Section } from "@/ui/Section";

import { Plots } from "./Plots";
import { ranked } from "./ranking";
import { TrialTable } from "./TrialTable";

type Sweep = Got<"Sweep">;

const TOP = 5;
const METHODS = { grid: "Grid search", random: "Random search", bayes: "Bayesian search" };

export default function SweepPage() {
  const { id = "" } = useParams();
  const sweep = useLive({
    key: ["sweep", id],
    on: { sweep: id },
    read: (signal) =>
      answer(api.GET("/api/v1/sweeps/{sweep_id}", { params: { path: { sweep_id: id } }, signal })),
  });
  return <Loaded query={sweep}>{(found) => <Shown key={found.id} sweep={found} />}</Loaded>;
}

function Shown({ sweep }: { sweep: Sweep }) {
  const params = { path: { sweep_id: sweep.id } };
  const top = ranked(sweep.trials, sweep.goal)
    .flatMap(({ task_id, number, started_at }) =>
      task_id && started_at ? [{ id: task_id, name: `Trial ${number}` }] : [],
    )
    .slice(0, TOP);
  const trials = (
    <>
      {sweep.warning && (
        <Notice tone="wait">
          <Prose text={sentence(sweep.warning)} />
        </Notice>
      )}
      <SimpleGrid cols={2}>
        <Best sweep={sweep} />
        <Search sweep={sweep} />
      </SimpleGrid>
      <Plots sweep={sweep} />
      <TrialTable sweep={sweep} />
    </>
  );
  return (
    <RunPage
      noun="sweep"
      run={sweep}
      abort={() => api.POST("/api/v1/sweeps/{sweep_id}/abort", { params, body: {} })}
      remove={() => api.DELETE("/api/v1/sweeps/{sweep_id}", { params })}
      actions={
        top.length > 1 && (
          <Button component={Link} to={withQuery("/compare", { task: top.map(({ id }) => id) })}>
            Compare the top {top.length}
          </Button>
        )
      }
      views={{
        trials: { label: "Trials", content: trials },
        curves: { label: "Curves of the best", content: <Curves tasks={top} /> },
      }}
    />
  );
}

function Best({ sweep }: { sweep: Sweep }) {
  const best = sweep.trials.find(({ number }) => number === sweep.best?.number);
  return (
    <Section
      title="Best trial"
      about={`The ${sweep.goal === "min" ? "lowest" : "highest"} ${sweep.objective}`}
      actions={
        best?.task_id && (
          <Button component={Link} to={`/tasks/${best.task_id}`} variant="default" size="xs">
            Open trial {best.number}
          </Button>
        )
      }
    >
      {best ? (
        <>
          <Text fz={28} fw={620} lh={1} mb="sm" c="var(--good)">
            {figure(best.value)}
          </Text>
          <Facts
            rows={Object.entries(best.parameters).map(([name, value]) => [
              name,
              <span key={name} title={valueText(value)}>
                {briefValue(value)}
              </span>,
            ])}
          />
        </>
      ) : (
        <Text size="sm" c="dimmed">
          No trial has completed{sweep.ended_at ? "" : " yet"}.
        </Text>
      )}
    </Section>
  );
}

function Search({
  sweep: { definition, counts, max_trials, method, base_task_id, ended_at },
}: {
  sweep: Sweep;
}) {
  const { parallel, queues, early_stop, space, parameters } = definition;
  return (
    <Section
      title={METHODS[method]}
      about={`Up to ${plural(max_trials, "trial")}, ${count(parallel)} at a time, in ${queues.join(" and ")}.${early_stop ? " Poor ones are stopped early." : ""}`}
    >
      <Facts
        rows={[
          ["Trials", <Tally key="trials" counts={counts} of={ended_at ? 0 : max_trials} />],
          ...Object.entries(space).map(([name, range]): [string, string] => [name, describeRange(range)]),
          ...Object.entries(parameters).map(([name, value]): [string, string] => [
            name,
            `always ${valueText(value)}`,
          ]),
          [
            "Clones of",
            <Anchor key="base" component={Link} to={`/tasks/${base_task_id}`}>
              task {shortId(base_task_id)}
            </Anchor>,
          ],
        ]}
      />
    </Section>
  );
}

function describeRange({ values, low, high, step, log }: Got<"Dimension">): string {
  if (values) return values.slice(0, 12).map(briefValue).join(", ") + (values.length > 12 ? ", …" : "");
  return `${figure(low)} to ${figure(high)}${step ? ` in steps of ${figure(step)}` : ""}${log ? ", on a log scale" : ""}`;
}
