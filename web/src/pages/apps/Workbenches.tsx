import { Button, Group, Text } from "@mantine/core";
import { IconExternalLink } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { announcementOf, useOpenWorkbench } from "@/parts/workbench";
import { ActionDialog } from "@/ui/actions";
import { secondsBetween, sentence } from "@/ui/format";
import { ErrorNotice, Prose } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name, Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

type Task = Got<"Task">;

const FAILURE_SHOWN = 3600;
const STAGES: Record<string, string> = {
  image: "Pulling its image.",
  environment: "Installing its packages.",
};

/** Those that live, and those that failed lately, which would otherwise vanish with no word. */
async function workbenchesOf(user: string, signal: AbortSignal): Promise<Task[]> {
  const read = async (status: Task["status"][], limit: number) => {
    const query = { type: "application" as const, project: "Workbenches", user, status, limit };
    return (await answer(api.GET("/api/v1/tasks", { params: { query }, signal }))).items;
  };
  const [live, failed] = await Promise.all([
    read(["queued", "pending", "running"], 100),
    read(["failed"], 3),
  ]);
  const lately = failed.filter(
    ({ id, ended_at }) =>
      secondsBetween(ended_at ?? 0, Date.now()) < FAILURE_SHOWN && !live.some((task) => task.id === id),
  );
  return [...live, ...lately].filter((task) => task.system_tags.includes("workbench"));
}

function stateOf(task: Task): { ready: boolean; status: string; note: string } {
  const facts = announcementOf(task);
  if (task.status !== "running")
    return {
      ready: false,
      status: task.status,
      note: task.failure?.message ?? task.reason ?? STAGES[task.stage ?? ""] ?? "",
    };
  if (task.attempts.at(-1)?.stop_by && task.reason) return { ready: false, status: "stopping", note: "" };
  if (!facts) return { ready: false, status: "loading", note: STAGES[task.stage ?? ""] ?? "Starting." };
  return {
    ready: true,
    status: "running",
    note: facts.home_lasts ? "" : "Its files go when it stops, since it has no home volume.",
  };
}

/** The user's own. With none, it draws nothing. */
export function Workbenches() {
  const me = useMe();
  const { data: tasks, error } = useLive({
    key: ["workbenches", me.name],
    on: { task: true },
    read: (signal) => workbenchesOf(me.name, signal),
  });
  const [stopping, setStopping] = useState<Task | null>(null);
  const { open, advice } = useOpenWorkbench();
  if (!tasks?.length) return <ErrorNotice error={error} />;
  return (
    <Section title="Your workbenches" flush>
      <Table
        label="Your workbenches"
        rows={tasks}
        idOf={(task) => task.id}
        columns={[
          {
            title: "Name",
            cell: (task) => (
              <Name to={`/tasks/${task.id}`} width={240}>
                {task.name}
              </Name>
            ),
          },
          {
            title: "Status",
            width: "42%",
            cell: (task) => {
              const { status, note } = stateOf(task);
              return (
                <Group gap="xs" wrap="nowrap">
                  <Status status={status} />
                  {note && (
                    <Text size="xs" c="dimmed" lineClamp={2}>
                      <Prose text={sentence(note)} />
                    </Text>
                  )}
                </Group>
              );
            },
          },
          { title: "Queue", cell: (task) => task.queue },
          { title: "Created", cell: (task) => <Ago time={task.created_at} /> },
          {
            title: "Actions",
            head: null,
            cell: (task) =>
              me.mayChange &&
              task.status !== "failed" && (
                <Group gap="xs" justify="flex-end" wrap="nowrap">
                  <Button variant="default" size="xs" onClick={() => setStopping(task)}>
                    Stop
                  </Button>
                  <Button
                    size="xs"
                    variant="light"
                    disabled={!stateOf(task).ready}
                    rightSection={<IconExternalLink size={14} aria-hidden />}
                    onClick={() => open.mutate(task)}
                  >
                    Open
                  </Button>
                </Group>
              ),
          },
        ]}
      />
      {stopping && (
        <ActionDialog
          title={`Stop ${stopping.name}?`}
          verb="Stop"
          danger
          onClose={() => setStopping(null)}
          act={() =>
            api.POST("/api/v1/tasks/{task_id}/abort", {
              params: { path: { task_id: stopping.id } },
              body: { reason: "the workbench was stopped" },
            })
          }
        >
          <Text size="sm">What runs in it ends, and edits that you have not saved are lost.</Text>
        </ActionDialog>
      )}
      {advice}
    </Section>
  );
}
