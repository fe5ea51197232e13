import { answer, api, everyItem } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";

export type Project = Got<"ProjectRow">;

/** All of the team's, each with its tasks by status. */
export const useProjects = () =>
  useLive({
    key: ["every project"],
    on: { task: true },
    read: (signal) =>
      everyItem((cursor) =>
        answer(
          api.GET("/api/v1/projects", {
            params: { query: { limit: 500, cursor } },
            signal,
          }),
        ),
      ),
  });
