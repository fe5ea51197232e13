import { useDocumentVisibility } from "@mantine/hooks";
import { useEffect, useState } from "react";

import { request } from "./client";
import { noteChanges, type Change } from "./queries";
import { eventsIn, pause } from "./streams";

/** The gateway says something every 10 s, so a longer silence is a connection that died unannounced. */
const LONGEST_SILENCE = 25_000;

/**
 * Follows the gateway's hints, and says whether it can. A hidden tab lets go, since a browser allows
 * a host only six connections; the first hint after connecting has everything read again.
 */
export function useChanges(): boolean {
  const visible = useDocumentVisibility() === "visible";
  const [connected, setConnected] = useState(true);
  useEffect(() => {
    const leaving = new AbortController();
    if (visible) void follow(leaving.signal, setConnected);
    return () => leaving.abort();
  }, [visible]);
  return connected;
}

async function follow(leaving: AbortSignal, setConnected: (connected: boolean) => void) {
  for (let failures = 0; !leaving.aborted; failures++) {
    if (failures > 1) setConnected(false);
    const silence = new AbortController();
    let timer: number | undefined;
    const heard = () => {
      clearTimeout(timer);
      timer = window.setTimeout(() => silence.abort(), LONGEST_SILENCE);
    };
    try {
      heard();
      const response = await request("/api/v1/changes", {
        signal: AbortSignal.any([leaving, silence.signal]),
      });
      for await (const data of eventsIn(response, heard)) {
        failures = 0;
        setConnected(true);
        noteChanges((JSON.parse(data) as { changes: Change[] }).changes);
      }
    } catch {
      // Whatever ended it, the remedy is to connect again.
    }
    clearTimeout(timer);
    await pause(Math.min(400 * 2 ** failures, 4000) * (0.75 + Math.random() / 2), leaving);
  }
}
