import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { useQueues, usualQueue } from "@/parts/queues";
import { withQuery } from "@/ui/address";

export const useEngines = () =>
  useLive({
    key: ["engines"],
    on: { setup: true },
    read: (signal) => answer(api.GET("/api/v1/engines", { signal })),
  });

export const usePrograms = () =>
  useLive({
    key: ["workbench programs"],
    read: async (signal) => (await answer(api.GET("/api/v1/workbench-programs", { signal }))).items,
  });

export const useVolumes = () =>
  useLive({
    key: ["team volumes"],
    on: { setup: true },
    read: async (signal) => (await answer(api.GET("/api/v1/volumes", { signal }))).items,
  });

export const defaultEngine = (catalogue: Got<"EngineCatalogue">, gpus: number | null | undefined) =>
  gpus ? catalogue.default_with_gpu : catalogue.default_without_gpu;

/** The deploy form, with an engine that goes on suiting the queue until the user picks one. */
export function useDeployAddress(model?: string): string | undefined {
  const { data: catalogue } = useEngines();
  const { data: queues = [] } = useQueues();
  const engine = catalogue && defaultEngine(catalogue, usualQueue(queues)?.resources.gpu);
  return engine && withQuery(`/apps/engines/${engine}`, { model, engine: "auto" });
}
