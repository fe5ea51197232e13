import { answer, api, everyItem } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";

export type Project = Got<"ProjectRow">;
export type Counts = Got<"TaskCounts">;

export const STATUSES = ["draft", "queued", "pending", "running", "completed", "failed", "aborted"] as const;

/** All of the team's, each with its tasks by status. */
export const useProjects = () =>
  useLive({
    key: ["every project"],
    on: { task: true },
    read: (signal) =>
      everyItem((cursor) =>
        answer(
          api.GET("/api/v1/projects", {
            params: { query: { limit: 500, cursor: cursor as number | undefined } },
            signal,
          }),
        ),
      ),
  });

export function sumOf(every: Counts[]): Counts {
  const sums = STATUSES.map((status) => [status, every.reduce((sum, each) => sum + each[status], 0)]);
  return Object.fromEntries(sums) as Counts;
}

export const totalOf = (counts: Counts) => STATUSES.reduce((sum, status) => sum + counts[status], 0);
