/** Tasks by status. */
import type { Got } from "@/api/types";

export type Counts = Got<"TaskCounts">;

export const STATUSES = ["draft", "queued", "pending", "running", "completed", "failed", "aborted"] as const;

export function sumOf(every: Counts[]): Counts {
  const sums = STATUSES.map((status) => [status, every.reduce((sum, each) => sum + each[status], 0)]);
  return Object.fromEntries(sums) as Counts;
}

export const totalOf = (counts: Counts) => STATUSES.reduce((sum, status) => sum + counts[status], 0);
