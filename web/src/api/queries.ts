/** What pages have read, and how it stays fresh: each read names the changes that outdate it. */
import {
  keepPreviousData,
  QueryClient,
  useInfiniteQuery,
  useQuery,
  type Query,
  type QueryKey,
} from "@tanstack/react-query";

import { ApiError } from "./errors";
import { onProofChange } from "./proof";

export type Kind =
  | "task"
  | "metrics"
  | "model"
  | "dataset"
  | "endpoint"
  | "key"
  | "pipeline"
  | "sweep"
  | "access"
  | "setup"
  | "usage";

export interface Change {
  kind: Kind | "all";
  ids: string[];
}

/** `{ task: true }` is any task; `{ task: id }` and `{ task: [id, id] }` are those. An id may be a prefix. */
export type Interest = Partial<Record<Kind, true | string | string[]>>;

export interface Reading {
  key: QueryKey;
  /** Leave it out for what never changes. */
  on?: Interest;
  /** Milliseconds between reads, for what changes with no event, such as traffic. */
  every?: number;
  enabled?: boolean;
  /** While a new key loads, go on showing the last one's answer, as after a change of filter. */
  keep?: boolean;
}

const LEAST_GAP = 700;

export const queries = new QueryClient({
  defaultOptions: {
    queries: {
      // A gateway on this machine answers even when the browser thinks that it is offline.
      networkMode: "always",
      refetchOnWindowFocus: false,
      retry: (failures, error) => failures < 2 && error instanceof ApiError && error.passing,
    },
    mutations: { networkMode: "always" },
  },
});

onProofChange(() => queries.clear());

export function optionsOf({ key, on, every, enabled, keep }: Reading) {
  return {
    queryKey: key,
    meta: { on },
    enabled,
    staleTime: on || every ? 0 : Infinity,
    // Hints can be lost, and a failed read has nothing else to wake it.
    refetchInterval: ({ state: { error } }: { state: { error: Error | null } }) =>
      error instanceof ApiError && error.passing ? 3000 : (every ?? (on ? 60_000 : false)),
    placeholderData: keep ? keepPreviousData : undefined,
  };
}

export function useLive<T>(reading: Reading & { read: (signal: AbortSignal) => Promise<T> }) {
  return useQuery<T>({ ...optionsOf(reading), queryFn: ({ signal }) => reading.read(signal) });
}

/** A list that grows by pages. Its `data` is the items so far; `<More>` fetches the next ones. */
export function useLivePages<T>(
  reading: Reading & {
    read: (
      cursor: string | undefined,
      signal: AbortSignal,
    ) => Promise<{ items: T[]; next_cursor: string | null }>;
  },
) {
  return useInfiniteQuery({
    ...optionsOf(reading),
    queryFn: ({ pageParam, signal }) => reading.read(pageParam, signal),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    select: itemsOf<T>,
  });
}

const itemsOf = <T>({ pages }: { pages: { items: T[] }[] }) => pages.flatMap((page) => page.items);

export function concerns(interest: Interest | undefined, { kind, ids }: Change): boolean {
  if (!interest || kind === "all") return Boolean(interest);
  const wanted = interest[kind];
  if (!wanted || wanted === true || !ids.length) return Boolean(wanted);
  return [wanted].flat().some((start) => ids.some((id) => id.startsWith(start)));
}

const outdated = new Set<Query>();
let resting = false;

export function noteChanges(changes: Change[]) {
  for (const query of queries.getQueryCache().getAll()) {
    const interest = query.meta?.on as Interest | undefined;
    if (changes.some((change) => concerns(interest, change))) outdated.add(query);
  }
  if (!resting) readAgain();
}

/** A read in flight may be older than the change, so it is let finish and then repeated. */
function readAgain() {
  resting = outdated.size > 0;
  if (resting) setTimeout(readAgain, LEAST_GAP);
  const due = new Set([...outdated].filter((query) => query.state.fetchStatus === "idle"));
  due.forEach((query) => outdated.delete(query));
  void queries.invalidateQueries({ predicate: (query) => due.has(query) });
}
