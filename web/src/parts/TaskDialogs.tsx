/** The confirmations of what can be done to one task or several. */
import { List, Text, TextInput } from "@mantine/core";
import { useState, type ReactNode } from "react";

import { api } from "@/api/client";
import { ApiError } from "@/api/errors";
import type { Got } from "@/api/types";
import { ActionDialog } from "@/ui/actions";
import { plural } from "@/ui/format";

import { QueuePicker } from "./QueuePicker";

export type Target = Pick<Got<"Task">, "id" | "name" | "status">;
export type Deed = "enqueue" | "abort" | "reset" | "delete";

const ENDED = ["completed", "failed", "aborted"];
const STATUSES: Record<Deed, string[]> = {
  enqueue: ["draft"],
  abort: ["queued", "pending", "running"],
  reset: ENDED,
  delete: ["draft", ...ENDED],
};
const MOST_NAMED = 6;
const AT_ONCE = 4;

export const allows = (task: Target, deed: Deed) => STATUSES[deed].includes(task.status);

interface Props {
  deed: Deed;
  tasks: Target[];
  /** Offered first, such as the one that the original of a clone ran on. */
  queue?: string | null;
  onClose: () => void;
  then?: () => void;
}

export function TaskDialog({ deed, tasks: given, queue: offered, onClose, then }: Props) {
  const [tasks] = useState(given);
  const [finished] = useState(() => new Set<string>());
  const [queue, setQueue] = useState(offered ?? null);
  const [cluster, setCluster] = useState<string | null>(null);
  const [reason, setReason] = useState("");
  const one = tasks.length === 1;
  const at = (task_id: string) => ({ params: { path: { task_id } } });

  const ways: Record<
    Deed,
    { verb: string; done: string; act: (id: string) => Promise<unknown>; body: ReactNode }
  > = {
    enqueue: {
      verb: "Enqueue",
      done: `Enqueued on ${queue}`,
      act: (id) =>
        api.POST("/api/v1/tasks/{task_id}/enqueue", { ...at(id), body: { queue: queue!, cluster } }),
      body: <QueuePicker value={queue} onChange={setQueue} cluster={cluster} onClusterChange={setCluster} />,
    },
    abort: {
      verb: "Abort",
      done: "Told to stop",
      act: (id) => api.POST("/api/v1/tasks/{task_id}/abort", { ...at(id), body: { reason: reason.trim() } }),
      body: (
        <>
          <Text size="sm">
            A running task is told to stop, and is killed 10 seconds later. What it has reported and saved
            stays.
          </Text>
          <TextInput
            label="Reason"
            placeholder="Optional"
            maxLength={4096}
            value={reason}
            onChange={(event) => setReason(event.currentTarget.value)}
          />
        </>
      ),
    },
    reset: {
      verb: "Reset",
      done: "Reset to a draft",
      act: (id) => api.POST("/api/v1/tasks/{task_id}/reset", at(id)),
      body: (
        <Text size="sm">
          It becomes a draft again, which you can edit and enqueue. It keeps its attempts. To leave this run
          as it is, clone it instead.
        </Text>
      ),
    },
    delete: {
      verb: "Delete",
      done: "Deleted",
      act: (id) => api.DELETE("/api/v1/tasks/{task_id}", at(id)),
      body: (
        <Text size="sm">
          {one ? "Its" : "Their"} console, scalars and artifacts go too. Registered models stay. This cannot
          be undone.
        </Text>
      ),
    },
  };
  const { verb, done, act, body } = ways[deed];
  return (
    <ActionDialog
      title={`${verb} ${one ? "task" : plural(tasks.length, "task")}`}
      verb={verb}
      done={done}
      danger={deed === "abort" || deed === "delete"}
      disabled={deed === "enqueue" && !queue}
      // Tasks get their place in line in the order in which they are enqueued.
      act={() => doToEach(tasks, act, finished, deed === "enqueue" ? 1 : AT_ONCE)}
      then={then}
      onClose={onClose}
    >
      <List
        size="sm"
        fw={550}
        listStyleType={one ? "none" : undefined}
        p={one ? 0 : undefined}
        style={{ overflowWrap: "anywhere" }}
      >
        {tasks.slice(0, MOST_NAMED).map(({ id, name }) => (
          <List.Item key={id}>{name}</List.Item>
        ))}
        {tasks.length > MOST_NAMED && <List.Item fw={400}>and {tasks.length - MOST_NAMED} more</List.Item>}
      </List>
      {body}
    </ActionDialog>
  );
}

/** One refusal does not stop the rest, and a second try passes over those in `finished`. */
async function doToEach(
  tasks: Target[],
  act: (id: string) => Promise<unknown>,
  finished: Set<string>,
  atOnce: number,
) {
  const left = tasks.filter(({ id }) => !finished.has(id));
  const refusals: { task: Target; error: Error }[] = [];
  const work = async () => {
    for (let task = left.shift(); task; task = left.shift()) {
      try {
        await act(task.id);
        finished.add(task.id);
      } catch (error) {
        refusals.push({ task, error: error as Error });
      }
    }
  };
  await Promise.all(Array.from({ length: atOnce }, work));
  if (!refusals[0]) return;
  if (tasks.length === 1) throw refusals[0].error;
  const lines = refusals.slice(0, MOST_NAMED).map(({ task, error }) => `${task.name}: ${error.message}`);
  throw new ApiError(
    409,
    `It worked for ${finished.size} of ${plural(tasks.length, "task")}`,
    lines.join("\n"),
  );
}
