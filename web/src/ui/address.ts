import { useCallback } from "react";
import { useNavigate, useSearchParams } from "react-router";

export type QueryChange = Record<string, string | number | string[] | null | undefined>;

/** A view's state, kept in its address. Setting a name to nothing takes it out. */
export function useQueryState() {
  const [query] = useSearchParams();
  const navigate = useNavigate();
  const change = useCallback(
    (changes: QueryChange, { replace = true } = {}) =>
      void navigate(
        { search: withQuery("", changes, location.search) },
        { replace, preventScrollReset: true },
      ),
    [navigate],
  );
  return [query, change] as const;
}

/** `withQuery("/tasks", { project: "A & B" })` */
export function withQuery(path: string, values: QueryChange, base = ""): string {
  const query = new URLSearchParams(base);
  for (const [name, value] of Object.entries(values)) {
    query.delete(name);
    for (const each of [value].flat()) if (each != null && each !== "") query.append(name, String(each));
  }
  return query.size ? `${path}?${query}` : path;
}

/** For a link to an address that a user gave: only the web's own schemes pass. */
export const webAddress = (url: string | null | undefined) =>
  url && /^https?:\/\//i.test(url) ? url : undefined;
