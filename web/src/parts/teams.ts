import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";

export type Team = Got<"TeamUsage">;

/** The caller's team, or for an operator all: each with its terms and what it holds now. */
export const useTeams = (enabled = true) =>
  useLive({
    key: ["teams"],
    on: { usage: true, setup: true },
    enabled,
    read: async (signal) => (await answer(api.GET("/api/v1/usage", { signal }))).teams,
  });
