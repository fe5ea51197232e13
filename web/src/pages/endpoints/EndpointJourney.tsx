import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import { Journey } from "@/parts/Journey";
import { traceOf } from "@/parts/journeyRows";
import { Loading } from "@/ui/Loaded";

import type { Endpoint } from "./reading";

/** From the enqueueing of the task that trained its model, where both lie in one trace. */
export function EndpointJourney({ endpoint: { model_id, traceparent } }: { endpoint: Endpoint }) {
  const maker = useLive({
    key: ["maker in trace", model_id, traceparent],
    read: async (signal) => {
      const { task_id } = await answer(
        api.GET("/api/v1/models/{model_id}", { params: { path: { model_id } }, signal }),
      );
      if (!task_id) return null;
      const task = await answer(
        api.GET("/api/v1/tasks/{task_id}", { params: { path: { task_id } }, signal }),
      );
      return traceOf(task.traceparent) === traceOf(traceparent) ? task_id : null;
    },
  });
  if (maker.isPending) return <Loading />;
  return maker.data ? <Journey taskId={maker.data} /> : <Journey traceparent={traceparent} />;
}
