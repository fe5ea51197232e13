import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";

export type Task = Got<"Task">;

/** `task_id` may be the start of an id. */
export const useTask = (task_id: string) =>
  useLive({
    key: ["task", task_id, "record"],
    on: { task: task_id },
    read: (signal) => answer(api.GET("/api/v1/tasks/{task_id}", { params: { path: { task_id } }, signal })),
  });

export const hasEnded = ({ status }: Task) => ["completed", "failed", "aborted"].includes(status);

/** What it is placed as now, or ended as. A draft's and a queued task's attempts are all past. */
export const currentAttempt = ({ status, attempts }: Task) =>
  status === "draft" || status === "queued" ? undefined : attempts.at(-1);

/** For a download: the task's name, as any file system takes it. */
export const fileName = (...parts: (string | number)[]) =>
  parts
    .join("-")
    .replace(/[^\p{L}\p{N}._-]+/gu, "_")
    .slice(0, 120);
