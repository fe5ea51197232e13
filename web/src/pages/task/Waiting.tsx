import { Anchor, Group, Text } from "@mantine/core";
import { Link } from "react-router";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { TaskLink } from "@/parts/TaskLink";
import { Facts } from "@/ui/Facts";
import { moment, plural, sentence } from "@/ui/format";
import { Notice, Prose } from "@/ui/Notice";
import { Ago, Elapsed, useClock } from "@/ui/Time";

import type { Task } from "./task";

type Why = Got<"Why">;

const MOST_HOLDERS = 5;

export function Waiting({ task, brief, stage }: { task: Task; brief: boolean; stage?: string }) {
  const { data } = useLive({
    key: ["task", task.id, "why"],
    on: { task: task.id, usage: true, setup: true },
    every: 10_000,
    read: (signal) =>
      answer(api.GET("/api/v1/tasks/{task_id}/why", { params: { path: { task_id: task.id } }, signal })),
  });
  const why = data?.status === task.status ? data : undefined;
  const reason = why?.reason ?? task.reason;
  // A task that went back to its queue has waited only since then.
  const since = [task.enqueued_at, ...task.attempts.map(({ ended_at }) => ended_at)]
    .filter((time) => time !== null)
    .sort((a, b) => Date.parse(b) - Date.parse(a))[0];
  const doing = task.status === "queued" ? "Waiting in its queue" : (stage ?? "Waiting for its cluster");
  return (
    <Notice
      tone="wait"
      title={
        <>
          {doing}
          {stage ? ", after " : " for "}
          <Elapsed from={since} />
        </>
      }
    >
      {reason && (
        <Text size="sm">
          <Prose text={sentence(reason)} />
        </Text>
      )}
      {why && !brief && (
        <>
          <Facts
            rows={[
              ["Place in line", why.place && place(why)],
              ["Room held by", why.held_by.length > 0 && <Holders ids={why.held_by} />],
              ["Cluster", why.cluster],
              ["The cluster says", why.cluster_reason],
              ["Estimated start", !stage && <Start why={why} />],
            ]}
          />
          <Text size="sm">
            <Anchor component={Link} to="/orchestration">
              See how the clusters are used
            </Anchor>
          </Text>
        </>
      )}
    </Notice>
  );
}

function place({ place, queued, teams_ahead }: Why): string {
  const own = `${place} of your team's ${queued} in this queue`;
  return teams_ahead ? `${own}, after ${plural(teams_ahead, "other team")}` : own;
}

function Holders({ ids }: { ids: string[] }) {
  return (
    <Group gap={0} style={{ columnGap: 16 }}>
      {ids.slice(0, MOST_HOLDERS).map((id) => (
        <TaskLink key={id} id={id} />
      ))}
      {ids.length > MOST_HOLDERS && `and ${ids.length - MOST_HOLDERS} more`}
    </Group>
  );
}

function Start({ why: { estimated_start: start, status, obstacles } }: { why: Why }) {
  const due = useClock((now) => start !== null && Date.parse(start) <= now);
  if (due) return "Any moment now";
  if (start)
    return (
      <>
        {moment(start)} (<Ago time={start} />
        ), if each task runs to its time limit
      </>
    );
  if (status === "pending") return "Unknown: it is up to the cluster";
  if (obstacles.some((each) => ["budget", "cluster", "setup", "volume"].includes(each))) return "Unknown";
  return "Unknown: a task ahead of it has no time limit, or too many are ahead";
}
