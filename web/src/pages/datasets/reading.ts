import { answer, api } from "@/api/client";
import { useLivePages } from "@/api/queries";

export const useDatasets = (filter: {
  name?: string;
  search?: string;
  project?: string;
  tag?: string[];
  limit: number;
}) =>
  useLivePages({
    key: ["dataset pages", filter],
    on: { dataset: true },
    keep: true,
    read: (cursor, signal) =>
      answer(api.GET("/api/v1/datasets", { params: { query: { ...filter, cursor } }, signal })),
  });
