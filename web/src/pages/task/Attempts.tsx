import { Anchor, Text } from "@mantine/core";
import { Link } from "react-router";

import type { Got } from "@/api/types";
import { causeInWords } from "@/parts/FailureNotice";
import { count, sentence } from "@/ui/format";
import { Prose } from "@/ui/Notice";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Table } from "@/ui/Table";
import { Ago, Elapsed } from "@/ui/Time";

import type { Task } from "./task";

type Attempt = Got<"Attempt">;

const statusOf = ({ outcome, started_at }: Attempt) =>
  outcome?.replace("_", " ") ?? (started_at ? "running" : "pending");

export function Attempts({ task, resumed }: { task: Task; resumed: Got<"AttemptStep">[] }) {
  return (
    <Section title="Attempts" about="Each time that it was given a place to run, the latest first" flush>
      <Portion items={[...task.attempts].reverse()} size={10} step={100}>
        {(rows) => (
          <Table
            label="Attempts"
            rows={rows}
            idOf={({ id }) => id}
            columns={[
              { title: "Attempt", width: 70, cell: ({ number }) => number },
              { title: "Outcome", cell: (attempt) => <Status status={statusOf(attempt)} /> },
              { title: "Where", cell: (attempt) => <Where attempt={attempt} /> },
              { title: "Started", cell: ({ started_at }) => <Ago time={started_at} /> },
              {
                title: "Ran for",
                numeric: true,
                cell: (each) => <Elapsed from={each.started_at} to={each.ended_at} />,
              },
              {
                title: "What happened",
                width: "38%",
                cell: (each) => (
                  <Story attempt={each} from={resumed.find(({ attempt }) => attempt === each.number)?.step} />
                ),
              },
              {
                title: "Console",
                head: null,
                numeric: true,
                cell: ({ number }) => (
                  <Anchor component={Link} to={`/tasks/${task.id}/console?attempt=${number}`}>
                    Its output
                  </Anchor>
                ),
              },
            ]}
          />
        )}
      </Portion>
    </Section>
  );
}

function Where({ attempt: { cluster, node, nodes, job, gpu_type } }: { attempt: Attempt }) {
  const details = [node && `node ${node}`, nodes > 1 && `${nodes} nodes`, gpu_type, job && `job ${job}`];
  const text = details.filter(Boolean).join(" · ");
  return (
    <>
      {cluster ?? "Its owner's machine"}
      <Text size="xs" c="dimmed" truncate maw={240} title={text}>
        {text}
      </Text>
    </>
  );
}

function Story({
  attempt: { failure, checkpoint_step, job_reason, outcome },
  from,
}: {
  attempt: Attempt;
  from?: number;
}) {
  const notes = [
    from !== undefined && `Resumed from the checkpoint of step ${count(from)}.`,
    failure && `${causeInWords(failure.cause)}.`,
    checkpoint_step !== null && `Last checkpoint at step ${count(checkpoint_step)}.`,
  ];
  const detail = failure?.message ?? (outcome ? null : job_reason);
  return (
    <>
      {notes.filter(Boolean).join(" ")}
      {detail && (
        <Text size="xs" c="dimmed" lineClamp={3} style={{ overflowWrap: "anywhere" }}>
          <Prose text={sentence(detail)} />
        </Text>
      )}
    </>
  );
}
