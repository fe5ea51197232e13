import { answer, api, everyItem } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { titleOf } from "@/pages/models/reading";
import { sentence } from "@/ui/format";

export type Endpoint = Got<"Endpoint">;

/** All of them: a team has at most 1,000. */
export const useEndpoints = () =>
  useLive({
    key: ["all endpoints"],
    on: { endpoint: true },
    read: (signal) =>
      everyItem((cursor) =>
        answer(
          api.GET("/api/v1/endpoints", {
            params: { query: { limit: 500, cursor } },
            signal,
          }),
        ),
      ),
  });

export const pathOf = ({ id }: Endpoint) => ({ params: { path: { endpoint_id: id } } });

export const modelTitle = (of: { model_name: string; model_version: number | null }) =>
  titleOf({ name: of.model_name, version: of.model_version });

export const serving = (endpoint: Endpoint) =>
  endpoint.replicas.filter(({ status }) => status === "active").length;

const STAGES: Record<string, string> = {
  image: "Pulling the image",
  start: "Starting on its node",
  code: "Starting on its node",
  environment: "Installing the engine",
  model: "Fetching the weights",
  engine: "Loading the weights",
  routing: "Waiting for the router",
};

/** What an endpoint or a replica is doing or waiting for, if anything. */
export function progressOf({ stage, reason }: { stage: string | null; reason: string | null }): string {
  return [stage && (STAGES[stage] ?? stage), reason]
    .flatMap((part) => (part ? [sentence(part)] : []))
    .join(" ");
}
