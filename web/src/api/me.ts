import { createContext, use } from "react";

import type { Got } from "./types";

export const Me = createContext<Got<"Identity"> | null>(null);

/** Who is signed in. A viewer gets no controls that would only be refused. */
export function useMe() {
  const me = use(Me)!;
  return { ...me, mayChange: me.role !== "viewer", isAdmin: me.role === "admin" };
}
