import { Anchor, Code, List, Text } from "@mantine/core";
import type { ReactNode } from "react";
import { Link } from "react-router";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import { shapeOf, useQueues, type Queue } from "@/parts/queues";
import { inWords } from "@/parts/quotas";
import { useTeams, type Team } from "@/parts/teams";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { duration, figure, NONE, shape } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";
import { Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

export function Policy() {
  const me = useMe();
  const [teams, queues] = [useTeams(), useQueues()];
  return (
    <>
      <Section
        flush
        title={`What ${me.team} gets`}
        about="Summed over all clusters. An operator changes it in the set-up file."
        actions={
          <Anchor component={Link} to="/orchestration/teams" size="sm">
            See what it uses
          </Anchor>
        }
      >
        <Loaded query={teams}>{(all) => <Terms team={all.find(({ name }) => name === me.team)} />}</Loaded>
      </Section>
      <Section flush title="Its queues">
        <Loaded query={queues}>
          {(all) => <Portion items={all}>{(shown) => <QueueTerms queues={shown} />}</Portion>}
        </Loaded>
      </Section>
      <Section title="When a task gives way">
        <List size="sm" spacing={6}>
          <List.Item>
            A task that runs beyond its team's guarantee is preempted when another team's guarantee needs the
            room.
          </List.Item>
          <List.Item>
            Any task may be preempted for one of its own team with a higher priority, or for a larger one that
            it passed in line.
          </List.Item>
          <List.Item>
            It is warned, has its queue's grace to save a checkpoint, and goes back in the queue, where it
            keeps its place.
          </List.Item>
          <List.Item>A task that is never preempted runs only within its team's guarantee.</List.Item>
        </List>
      </Section>
      {me.operator && <SetupFile />}
    </>
  );
}

function Terms({ team }: { team: Team | undefined }) {
  if (!team)
    return (
      <Empty
        title="Your team is not in the set-up file"
        about="It has no queues until an operator adds it."
      />
    );
  const { budget } = team;
  const guarantee = inWords(team.guaranteed);
  const rows: [string, string, ReactNode][] = [
    [
      "Guarantee",
      guarantee,
      guarantee
        ? "The team gets this on demand. While idle it is lent to others, and taken back when needed."
        : "All that the team runs is on borrowed room, which another team's guarantee can take back.",
    ],
    ["Limit", inWords(team.limit), "The most that the team may hold at once. Further tasks wait."],
    ["Limit for each member", inWords(team.user_limit), "The most that one person may hold at once."],
    [
      "Weight",
      figure(team.weight),
      "Its share of the room beyond the guarantees. Twice the weight gets twice as much.",
    ],
    [
      "Budget",
      budget ? `${figure(budget.gpu_hours, 6)} GPU-hours a ${budget.period}` : "",
      <>
        Once it is spent, no task with GPUs starts until the next period.
        {budget && (
          <>
            {" "}
            So far {figure(Number(budget.spent.toFixed(2)), 6)} are spent, and it renews{" "}
            <Ago time={budget.renews_at} />.
          </>
        )}
      </>,
    ],
  ];
  return (
    <Table
      label="The team's terms"
      rows={rows}
      idOf={([term]) => term}
      columns={[
        { title: "Term", width: 180, cell: ([term]) => term },
        {
          title: "In force",
          cell: ([, value]) => (
            <Text inherit fw={value ? 600 : 400}>
              {value || "None"}
            </Text>
          ),
        },
        {
          title: "What it means",
          cell: ([, , meaning]) => (
            <Text inherit c="dimmed">
              {meaning}
            </Text>
          ),
        },
      ]}
    />
  );
}

function timeLimit({ time_limit, max_time_limit }: Queue): string {
  if (!max_time_limit) return "None";
  const usual = time_limit && time_limit !== max_time_limit;
  return usual ? `${duration(time_limit)}, or up to ${duration(max_time_limit)}` : duration(max_time_limit);
}

function QueueTerms({ queues }: { queues: Queue[] }) {
  return (
    <Table
      label="The team's queues"
      rows={queues}
      idOf={({ name }) => name}
      empty={<Empty title="No queues" about="An operator grants them in the set-up file." />}
      columns={[
        {
          title: "Queue",
          cell: ({ name }) => (
            <Text inherit fw={550} truncate maw={200} title={name}>
              {name}
            </Text>
          ),
        },
        { title: "Clusters, in order", cell: ({ clusters }) => [...new Set(clusters)].join(", ") },
        { title: "A task gets", cell: shapeOf },
        {
          title: "It may ask for",
          cell: ({ maximum }) => (shape(maximum) === NONE ? "What fits" : `Up to ${shape(maximum)}`),
        },
        { title: "Time limit", cell: timeLimit },
        { title: "Preempted", cell: ({ preemptible }) => (preemptible ? "If needed" : "Never") },
        { title: "Grace", numeric: true, cell: ({ grace }) => (grace ? duration(grace) : "None") },
      ]}
    />
  );
}

function SetupFile() {
  const file = useLive({
    key: ["set-up file"],
    on: { setup: true },
    read: (signal) => answer(api.GET("/api/v1/setup/file", { signal })),
  });
  const applied = file.data?.revision ? file.data : undefined;
  return (
    <Section
      title="The set-up file"
      about={
        <>
          {applied && (
            <>
              Revision {applied.revision}, applied by {applied.applied_by} <Ago time={applied.applied_at} />
              .{" "}
            </>
          )}
          Only operators see it. Change it with <Code>crossdock apply -f FILE</Code>.
        </>
      }
    >
      <Loaded query={file}>
        {({ text }) =>
          applied ? (
            <Snippet text={text} what="the set-up file" height={560} />
          ) : (
            <Empty title="No file has been applied" about="Until one is, only what is built in exists." />
          )
        }
      </Loaded>
    </Section>
  );
}
