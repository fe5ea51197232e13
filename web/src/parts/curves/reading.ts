import { answer, api, everyItem } from "@/api/client";
import { optionsOf } from "@/api/queries";
import type { Got } from "@/api/types";
import type { Range } from "@/charts/plotting";

/** Which series a task has, and their latest values. */
export const metricsQuery = (task_id: string) => ({
  ...optionsOf({ key: ["task", task_id, "metrics"], on: { metrics: task_id } }),
  queryFn: ({ signal }: { signal: AbortSignal }) =>
    answer(api.GET("/api/v1/tasks/{task_id}/metrics", { params: { path: { task_id } }, signal })),
});

export interface Wanted {
  samples: number;
  title?: string;
  machine?: boolean;
  range?: Range | null;
}

export function curvesQuery(task_id: string, { samples, title, machine, range }: Wanted) {
  const query = { max_samples: samples, title, machine, from_step: range?.[0], to_step: range?.[1] };
  return {
    ...optionsOf({ key: ["task", task_id, "curves", query], on: { metrics: task_id } }),
    gcTime: 30_000,
    queryFn: ({ signal }: { signal: AbortSignal }): Promise<Got<"Curve">[]> =>
      everyItem((cursor) =>
        answer(
          api.GET("/api/v1/tasks/{task_id}/scalars", {
            params: { path: { task_id }, query: { ...query, cursor } },
            signal,
          }),
        ),
      ),
  };
}
