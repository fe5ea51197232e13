import { answer, api } from "@/api/client";
import { ApiError } from "@/api/errors";
import type { paths } from "@/api/schema";
import { pause } from "@/api/streams";
import type { Got } from "@/api/types";

export type Asked = NonNullable<paths["/api/v1/tasks/{task_id}/console"]["get"]["parameters"]["query"]>;
export type Filters = Pick<Asked, "attempt" | "node" | "stream">;
export type ConsolePage = Got<"ConsolePage">;

/** Seconds past its `wait`, after which a request is taken for one whose connection has died. */
const PATIENCE = 20;

/** Asks until it is answered or refused. Pages are asked for by line number, so asking again loses and repeats nothing. */
export async function readPage(
  task_id: string,
  query: Asked,
  signal: AbortSignal,
  onOutage: () => void = () => {},
): Promise<ConsolePage> {
  for (let failures = 0; ; failures++) {
    const wait = failures ? 0 : (query.wait ?? 0);
    try {
      return await answer(
        api.GET("/api/v1/tasks/{task_id}/console", {
          params: { path: { task_id }, query: { ...query, wait: wait || undefined } },
          signal: AbortSignal.any([signal, AbortSignal.timeout((wait + PATIENCE) * 1000)]),
        }),
      );
    } catch (error) {
      if (signal.aborted || (error instanceof ApiError && !error.passing)) throw error;
      onOutage();
      await pause(Math.min(400 * 2 ** failures, 3000), signal);
    }
  }
}
