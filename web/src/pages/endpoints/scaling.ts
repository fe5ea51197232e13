import { typed, type Schema, type Values } from "@/pages/apps/fields";
import { duration } from "@/ui/format";

import type { Endpoint } from "./reading";

export const SCALING = {
  min_replicas: {
    type: "integer",
    title: "Fewest replicas",
    minimum: 0,
    maximum: 100,
    help: "With 0 it frees its room when idle, and a request wakes it.",
  },
  max_replicas: {
    type: "integer",
    title: "Most replicas",
    minimum: 0,
    maximum: 100,
    help: "Replicas are added under load, up to this many.",
  },
  target_in_flight: {
    type: "number",
    title: "Requests at once for each",
    minimum: 0.1,
    help: "Above this, a replica is added.",
  },
  scale_down_after: {
    type: "string",
    title: "Scale down after",
    help: "How long fewer must have been enough, such as 5m.",
  },
  idle_after: {
    type: "string",
    title: "Go idle after",
    help: "How long with no request, if the fewest is 0. Such as 15m.",
  },
  hold_timeout: {
    type: "string",
    title: "Hold a request for",
    help: "How long it waits for a replica to load, such as 2m.",
  },
} satisfies Schema;

export function scalingValues(endpoint: Endpoint): Values {
  return Object.fromEntries(
    Object.entries(SCALING).map(([name, { type }]) => {
      const value = endpoint[name as keyof typeof SCALING];
      return [name, type !== "string" ? String(value) : value < 1 ? `${value}s` : duration(value)];
    }),
  );
}

/** The API keeps an amount that is left out, so emptying one would seem to work and do nothing. */
export function typedChanges(schema: Schema, before: Values, after: Values) {
  const changes = changed(before, after);
  const emptied = Object.keys(changes).find((name) => before[name] && !changes[name]!.trim());
  if (emptied)
    throw new Error(`give a value for "${schema[emptied]?.title ?? emptied}", which was ${before[emptied]}`);
  return typed(schema, changes);
}

export const changed = (before: Values, after: Values): Values =>
  Object.fromEntries(Object.entries(after).filter(([name, text]) => text !== before[name]));
