/** The team's queues, and their room in words. */
import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { plural, shape } from "@/ui/format";
import type { Tone } from "@/ui/Status";

export type Queue = Got<"QueueView">;

export const useQueues = () =>
  useLive({
    key: ["granted queues"],
    on: { usage: true, setup: true },
    // A launcher that falls silent closes its cluster with no event.
    every: 15_000,
    read: async (signal) => (await answer(api.GET("/api/v1/queues", { signal }))).items,
  });

/** The one that `crossdock run` takes when none is named. */
export const usualQueue = (queues: Queue[]) =>
  queues.length === 1 ? queues[0] : queues.find(({ name }) => name === "local");

export const shapeOf = ({ resources }: Queue) => shape({ ...resources, cpu: resources.cpu ?? 1 });

export function describeRoom(room: Got<"FreeRoom"> & { preempts?: boolean }): { words: string; tone: Tone } {
  if (room.tasks === null) return { words: "Has room", tone: "good" };
  if (room.tasks > 0) return { words: `Room for ${plural(room.tasks, "task")}`, tone: "good" };
  return room.preempts
    ? { words: "Room by preempting", tone: "busy" }
    : { words: "No room now", tone: "wait" };
}
