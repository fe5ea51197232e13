import { Button, Checkbox, Text } from "@mantine/core";
import { useState } from "react";
import { Link } from "react-router";

import type { Got } from "@/api/types";
import { MOST_COMPARED } from "@/pages/compare/differences";
import { briefValue, valueText } from "@/parts/runs/values";
import { withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { figure, NONE } from "@/ui/format";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name, Table } from "@/ui/Table";
import { Elapsed } from "@/ui/Time";

import { ranked, type Trial } from "./ranking";

export function TrialTable({ sweep }: { sweep: Got<"Sweep"> }) {
  const [chosen, setChosen] = useState<string[]>([]);
  const toggle = (id: string) =>
    setChosen(chosen.includes(id) ? chosen.filter((each) => each !== id) : [...chosen, id]);
  return (
    <Section
      flush
      title="Ranking"
      about="Only trials that ran to their end are ranked. Tick two or more to compare them."
      actions={
        chosen.length > 1 && (
          <Button component={Link} to={withQuery("/compare", { task: chosen })} variant="default" size="xs">
            Compare {chosen.length} trials
          </Button>
        )
      }
    >
      <Portion items={ranked(sweep.trials, sweep.goal)} size={50}>
        {(shown) => (
          <Table
            label="Trials"
            rows={shown}
            idOf={({ number }) => number}
            empty={<Empty title="No trials yet" />}
            columns={[
              {
                title: "Compare",
                head: null,
                width: 40,
                cell: ({ task_id, number }) =>
                  task_id && (
                    <Checkbox
                      size="xs"
                      aria-label={`Compare trial ${number}`}
                      checked={chosen.includes(task_id)}
                      disabled={chosen.length >= MOST_COMPARED && !chosen.includes(task_id)}
                      onChange={() => toggle(task_id)}
                    />
                  ),
              },
              { title: "Rank", width: 56, cell: ({ rank }) => rank ?? NONE },
              {
                title: "Trial",
                cell: ({ task_id, number }) =>
                  task_id ? <Name to={`/tasks/${task_id}`}>{`Trial ${number}`}</Name> : `Trial ${number}`,
              },
              {
                title: sweep.objective,
                numeric: true,
                cell: ({ value, rank }) => (
                  <Text inherit fw={rank ? 600 : 400} c={rank === 1 ? "var(--good)" : undefined}>
                    {figure(value)}
                  </Text>
                ),
              },
              ...Object.keys(sweep.definition.space).map((name) => ({
                title: name,
                numeric: true,
                cell: ({ parameters }: Trial) => (
                  <Text inherit truncate maw={180} ml="auto" title={valueText(parameters[name])}>
                    {briefValue(parameters[name])}
                  </Text>
                ),
              })),
              {
                title: "Status",
                cell: ({ status, reason }) => (
                  <>
                    <Status status={status} />
                    <Text size="xs" c="dimmed" lineClamp={2} maw={280} title={reason ?? undefined}>
                      {reason}
                    </Text>
                  </>
                ),
              },
              {
                title: "Took",
                numeric: true,
                cell: (trial) => <Elapsed from={trial.started_at} to={trial.ended_at} />,
              },
            ]}
          />
        )}
      </Portion>
    </Section>
  );
}
