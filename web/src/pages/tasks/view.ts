/** What the table shows, as its address states it, and the reads that follow from that. */
import { useMemo } from "react";

import { answer, api, everyItem } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { clean } from "@/parts/pasted";
import { useQueryState, type QueryChange } from "@/ui/address";

import { candidatesIn, isField, readColumn, sortedBy, suggested, type InUse } from "./columns";

export const PAGE_SIZE = 50;
export const NO_FILTERS = {
  status: null,
  name: null,
  queue: null,
  user: null,
  type: null,
  tag: null,
  parent: null,
  where: null,
};

export type View = ReturnType<typeof useView>;

export function useView() {
  const [query, change] = useQueryState();
  const one = (name: string) => query.get(name) || undefined;
  const all = (name: string) => [...new Set(query.getAll(name))].filter(Boolean);
  return {
    project: one("project"),
    filters: {
      status: all("status") as Got<"TaskStatus">[],
      name: one("name"),
      queue: one("queue"),
      user: one("user"),
      type: one("type") as Got<"TaskType"> | undefined,
      parent: one("parent"),
      tag: all("tag"),
      where: all("where"),
    },
    sort: all("sort"),
    /** None means the usual ones. */
    picked: all("column").map((each) => readColumn(each).column),
    cursor: one("cursor"),
    change,
    /** For a change of which tasks are listed or in what order, after which the page's cursor means nothing. */
    refine: (changes: QueryChange) => change({ ...changes, cursor: null }),
  };
}

export const activeFilters = ({ filters }: View) =>
  Object.entries(filters).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => ({ name, value: each })),
  );

export const useColumnsInUse = (project: string | undefined, enabled: boolean) =>
  useLive({
    key: ["columns in use", project],
    on: { task: true },
    enabled,
    read: (signal) =>
      everyItem((cursor) =>
        answer(api.GET("/api/v1/tasks/columns", { params: { query: { project, cursor } }, signal })),
      ),
  });

/** Those picked or else the usual ones, and any that the sort or a condition names. */
export function useShownColumns(
  { project, picked, sort, filters }: View,
  inUse: InUse[] | undefined,
  tasks: number | undefined,
): string[] {
  const candidates = useMemo(() => candidatesIn(inUse ?? []), [inUse]);
  const wanted = Boolean(project) && !picked.length && candidates.length > 0;
  // Not live, so that columns do not come and go under the reader. A project's first tasks still settle them.
  const telling = useLive({
    key: ["telling columns", project, candidates.toSorted(), Math.min(tasks ?? PAGE_SIZE, PAGE_SIZE)],
    enabled: wanted,
    keep: true,
    read: async (signal) => {
      const query = { project, column: candidates, limit: PAGE_SIZE };
      return suggested(
        candidates,
        (await answer(api.GET("/api/v1/tasks/rows", { params: { query }, signal }))).items,
      );
    },
  });
  const figures = (wanted && telling.data) || [];
  const usual = [
    ...(project ? figures : ["project"]),
    ...(figures.length > 2 ? [] : ["queue", "user"]),
    "created_at",
    "duration",
  ];
  const base = picked.length ? picked : usual;
  const named = [...sort.map(sortedBy), ...filters.where.map((each) => readColumn(each).column)];
  const shown = new Set(["name", "status", ...named.filter((column) => !base.includes(column)), ...base]);
  return [...shown].filter((column) => isField(column) || readColumn(column).kind);
}

export function useRows({ project, filters, sort, cursor }: View, columns: string[]) {
  const column = columns.filter((each) => !isField(each));
  const query = {
    ...filters,
    name: clean(filters.name ?? "") || undefined,
    project,
    sort,
    cursor,
    column,
    limit: PAGE_SIZE,
  };
  return useLive({
    key: ["task rows", query],
    on: { task: true },
    keep: true,
    read: (signal) => answer(api.GET("/api/v1/tasks/rows", { params: { query }, signal })),
  });
}
