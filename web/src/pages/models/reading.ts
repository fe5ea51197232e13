import { answer, api, everyItem } from "@/api/client";
import { useLive, useLivePages } from "@/api/queries";

/** Of a model or a dataset: `chat@v3`. */
export const titleOf = ({ name, version }: { name: string; version: number | null }) =>
  version === null ? name : `${name}@v${version}`;

export const useModel = (model_id: string) =>
  useLive({
    key: ["model", model_id],
    on: { model: true },
    enabled: model_id !== "",
    read: (signal) =>
      answer(api.GET("/api/v1/models/{model_id}", { params: { path: { model_id } }, signal })),
  });

interface Filter {
  name?: string;
  search?: string;
  project?: string;
  tag?: string[];
  parent?: string;
  limit?: number;
}

export const useModels = (filter: Filter, { keep = false, enabled = true } = {}) =>
  useLivePages({
    key: ["model pages", filter],
    on: { model: true },
    keep,
    enabled,
    read: (cursor, signal) =>
      answer(api.GET("/api/v1/models", { params: { query: { ...filter, cursor } }, signal })),
  });

export const useAliases = (name: string) =>
  useLive({
    key: ["aliases", name],
    on: { model: true },
    enabled: name !== "",
    read: (signal) =>
      everyItem((cursor) =>
        answer(api.GET("/api/v1/aliases", { params: { query: { name, cursor } }, signal })),
      ),
  });
