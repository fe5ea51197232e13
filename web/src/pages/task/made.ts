/** What a task took and made. */
import { answer, api, everyItem } from "@/api/client";
import { useLive, useLivePages } from "@/api/queries";

export const useModelsMade = (task: string) =>
  useLivePages({
    key: ["task", task, "models"],
    on: { model: true },
    read: (cursor, signal) =>
      answer(api.GET("/api/v1/models", { params: { query: { task, cursor } }, signal })),
  });

export const useDatasetsMade = (task: string) =>
  useLivePages({
    key: ["task", task, "datasets made"],
    on: { dataset: true },
    read: (cursor, signal) =>
      answer(api.GET("/api/v1/datasets", { params: { query: { task, cursor } }, signal })),
  });

export const useDatasetsTaken = (task_id: string) =>
  useLive({
    key: ["task", task_id, "datasets taken"],
    on: { dataset: true, task: task_id },
    read: (signal) =>
      everyItem((cursor) =>
        answer(
          api.GET("/api/v1/tasks/{task_id}/datasets", {
            params: { path: { task_id }, query: { cursor } },
            signal,
          }),
        ),
      ),
  });

export const useCheckpoints = (task_id: string) =>
  useLive({
    key: ["task", task_id, "checkpoints"],
    on: { task: task_id },
    read: async (signal) =>
      (
        await answer(
          api.GET("/api/v1/tasks/{task_id}/checkpoints", { params: { path: { task_id } }, signal }),
        )
      ).items,
  });
