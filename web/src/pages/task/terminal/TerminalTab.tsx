import { Button, Group, NativeSelect, Stack } from "@mantine/core";
import { IconLock, IconTerminal2 } from "@tabler/icons-react";
import { lazy, Suspense, useState } from "react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLivePages } from "@/api/queries";
import { Empty } from "@/ui/Empty";
import { sentence } from "@/ui/format";
import { Loaded, Loading, More } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Table } from "@/ui/Table";
import { Ago, Elapsed } from "@/ui/Time";

import { currentAttempt, hasEnded, type Task } from "../task";

const ShellView = lazy(() => import("./ShellView"));

export default function TerminalTab({ task }: { task: Task }) {
  const [node, setNode] = useState<number | null>(null);
  if (node !== null)
    return (
      <Suspense fallback={<Loading />}>
        <ShellView taskId={task.id} node={node} onDone={() => setNode(null)} />
      </Suspense>
    );
  return (
    <Stack>
      <Section>
        <Entrance task={task} onOpen={setNode} />
      </Section>
      <Sessions taskId={task.id} />
    </Stack>
  );
}

function Entrance({ task, onOpen }: { task: Task; onOpen: (node: number) => void }) {
  const me = useMe();
  const [node, setNode] = useState(0);
  const attempt = currentAttempt(task);
  const closed = (title: string, about: string, icon = IconTerminal2) => (
    <Empty {...{ icon, title, about }} />
  );
  if (hasEnded(task)) return closed("This task has ended", "A shell can be opened only while a task runs.");
  if (task.user !== me.name)
    return closed(
      `This is ${task.user}'s task`,
      "Only its owner may open a shell in it, since a shell sees the task's secrets.",
      IconLock,
    );
  if (!me.mayChange)
    return closed("A viewer cannot open a shell", "Ask an admin of your team for the role member.", IconLock);
  if (task.status !== "running" || !attempt)
    return closed("This task is not running yet", "A shell can be opened once its command has started.");
  if (!attempt.cluster)
    return closed(
      "This task runs on your own machine",
      `Use a terminal on ${attempt.node ?? "that machine"}.`,
    );
  if (task.stage !== "run")
    return closed(
      "Its command is not running",
      "A shell can be opened only between the command's start and its end.",
    );
  return (
    <Empty
      icon={IconTerminal2}
      title="A shell in this task"
      about="It starts in the task's working directory, with the task's variables and its Python. Your team sees that you opened it, but not what you type."
    >
      <Group gap="xs" justify="center">
        {attempt.nodes > 1 && (
          <NativeSelect
            aria-label="Node"
            value={node}
            data={Array.from({ length: attempt.nodes }, (_, rank) => ({
              value: String(rank),
              label: `Node ${rank}`,
            }))}
            onChange={(event) => setNode(Number(event.currentTarget.value))}
          />
        )}
        <Button onClick={() => onOpen(node)}>Open a shell</Button>
      </Group>
    </Empty>
  );
}

function Sessions({ taskId }: { taskId: string }) {
  const query = useLivePages({
    key: ["task", taskId, "sessions"],
    on: { task: taskId },
    read: (cursor, signal) =>
      answer(
        api.GET("/api/v1/sessions", {
          params: { query: { task: taskId, cursor, limit: 20 } },
          signal,
        }),
      ),
  });
  if (!query.data?.length && !query.error) return null;
  return (
    <Section title="Who was in it" flush>
      <Loaded query={query}>
        {(rows) => (
          <Table
            label="Sessions"
            rows={rows}
            idOf={({ id }) => id}
            columns={[
              { title: "User", cell: ({ user }) => user },
              { title: "Kind", cell: ({ kind, port }) => (port ? `port ${port}` : kind) },
              { title: "Node", cell: ({ node_rank, host }) => `${node_rank} (${host})` },
              { title: "Opened", cell: ({ opened_at }) => <Ago time={opened_at} /> },
              {
                title: "Lasted",
                numeric: true,
                cell: (each) => <Elapsed from={each.opened_at} to={each.closed_at} />,
              },
              {
                title: "How it ended",
                cell: ({ closed_at, reason }) =>
                  closed_at ? sentence(reason ?? "") : <Status status="open" tone="busy" />,
              },
            ]}
          />
        )}
      </Loaded>
      <More query={query} />
    </Section>
  );
}
