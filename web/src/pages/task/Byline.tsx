import { Group, Text } from "@mantine/core";
import { IconClock, IconServer, IconStack2, IconUser, type Icon } from "@tabler/icons-react";
import type { ReactNode } from "react";

import { Copy } from "@/ui/Copy";
import { shortId } from "@/ui/format";
import { Ago, Elapsed } from "@/ui/Time";

import { currentAttempt, type Task } from "./task";

export function Byline({ task }: { task: Task }) {
  const attempt = currentAttempt(task);
  const place =
    attempt && (attempt.cluster ? `cluster ${attempt.cluster}` : `own machine ${attempt.node ?? ""}`);
  return (
    <Group gap={0} style={{ columnGap: 16 }}>
      <Group gap={0}>
        <Text span inherit ff="monospace">
          {shortId(task.id)}
        </Text>
        <Copy text={task.id} what="the task's id" />
      </Group>
      <Item icon={IconUser}>{task.user}</Item>
      {task.queue && <Item icon={IconStack2}>queue {task.queue}</Item>}
      {place && <Item icon={IconServer}>{place}</Item>}
      <Item icon={IconClock}>
        <Timing task={task} />
      </Item>
    </Group>
  );
}

function Item({ icon: Picture, children }: { icon: Icon; children: ReactNode }) {
  return (
    <Group gap={5} wrap="nowrap">
      <Picture size={14} aria-hidden />
      <span>{children}</span>
    </Group>
  );
}

function Timing({ task }: { task: Task }) {
  const { status, started_at, ended_at } = task;
  if (status === "running")
    return (
      <>
        running for <Elapsed from={currentAttempt(task)?.started_at ?? started_at} />
      </>
    );
  if (ended_at && started_at)
    return (
      <>
        took <Elapsed from={started_at} to={ended_at} />, ended <Ago time={ended_at} />
      </>
    );
  if (ended_at)
    return (
      <>
        ended <Ago time={ended_at} />
      </>
    );
  if (status === "draft")
    return (
      <>
        created <Ago time={task.created_at} />
      </>
    );
  return (
    <>
      enqueued <Ago time={task.enqueued_at} />
    </>
  );
}
