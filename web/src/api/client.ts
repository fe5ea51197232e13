import createClient from "openapi-fetch";

import { ApiError, refusalIn } from "./errors";
import { checkPath } from "./paths";
import { proof, setProof } from "./proof";
import type { paths } from "./schema";
import type { Filled } from "./types";

const SIGN_IN = /\/api\/v1\/(sign-in|sso\/returns)$/;

/** `fetch` as the signed-in user, for bytes and streams. Anything but success throws an `ApiError`. */
export async function request(target: Request | string, init?: RequestInit): Promise<Response> {
  const asked = new Request(target, init);
  const held = proof();
  if (held) asked.headers.set("X-Crossdock-Proof", held);
  const response = await fetch(asked).catch((error: unknown) => {
    if (asked.signal.aborted) throw error;
    throw new ApiError(0, "Crossdock does not answer", "Check your connection, and that it is running.");
  });
  if (response.ok) return response;
  const signingIn = asked.method === "POST" && SIGN_IN.test(asked.url);
  if (response.status === 401 && !signingIn && proof() === held) setProof(null, { refused: true });
  throw await refusalIn(response);
}

/** Use it inside `answer`: `answer(api.GET("/api/v1/tasks/{task_id}", { params: { path: { task_id } }, signal }))`. */
export const api = createClient<paths>({ fetch: request });
api.use({ onRequest: ({ params }) => checkPath(params.path ?? {}) });

export async function answer<T>(call: Promise<{ data?: T }>): Promise<Filled<T>> {
  return (await call).data as Filled<T>;
}

/** Every item of a list that is known to be short. */
export async function everyItem<T>(
  readPage: (cursor: string | undefined) => Promise<{ items: T[]; next_cursor: string | null }>,
): Promise<T[]> {
  const items: T[] = [];
  let cursor: string | undefined;
  do {
    const page = await readPage(cursor);
    items.push(...page.items);
    cursor = page.next_cursor ?? undefined;
  } while (cursor);
  return items;
}

/** For a create. Keep it while the form is open, and a repeated submit makes nothing twice. */
export function newId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
