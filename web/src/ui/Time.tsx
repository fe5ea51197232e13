import { useSyncExternalStore } from "react";

import { ago, duration, moment, NONE, secondsBetween } from "./format";

const listeners = new Set<() => void>();
let now = Date.now();
setInterval(() => {
  now = Date.now();
  listeners.forEach((listener) => listener());
}, 1000);

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Something worked out from the time of day. It draws again only when the result changes. */
export function useClock<T extends string | number | boolean>(reading: (now: number) => T): T {
  return useSyncExternalStore(subscribe, () => reading(now));
}

export function Ago({ time }: { time: string | number | null | undefined }) {
  const text = useClock((now) => (time ? ago(time, now) : NONE));
  if (!time) return text;
  return (
    <time dateTime={new Date(time).toISOString()} title={moment(time)} style={{ whiteSpace: "nowrap" }}>
      {text}
    </time>
  );
}

/** With no `to`, it keeps counting. */
export function Elapsed({ from, to }: { from: string | null | undefined; to?: string | null }) {
  return useClock((now) => {
    if (!from) return NONE;
    return duration(to ? secondsBetween(from, to) : Math.max(1, Math.round(secondsBetween(from, now))));
  });
}
