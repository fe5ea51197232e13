import { useEffect, useRef, useState } from "react";

import { request } from "@/api/client";
import { eventsIn } from "@/api/streams";
import type { Sent } from "@/api/types";
import { typed, type Schema, type Values } from "@/pages/apps/fields";

import { UNBEGUN, withEvent, type Answer } from "./answer";

export const SAMPLING: Schema = {
  temperature: {
    type: "number",
    title: "Temperature",
    minimum: 0,
    maximum: 2,
    help: "From 0, the likeliest answer, to 2.",
  },
  max_tokens: { type: "integer", title: "Most tokens", minimum: 1, help: "In each answer." },
};

export interface Turn {
  question: string;
  /** The adapter that was asked, if one was. */
  model: string | null;
  answer: Answer;
  state: "open" | "whole" | "stopped" | "broken";
}

export type Conversation = ReturnType<typeof useConversation>;

/** It lives only in this page: nothing of it is stored. */
export function useConversation(endpointId: string) {
  const [turns, setTurns] = useState<Turn[]>([]);
  const [draft, setDraft] = useState("");
  const [settings, setSettings] = useState<Values>({});
  const [error, setError] = useState<Error | null>(null);
  const asking = useRef<AbortController | null>(null);
  useEffect(() => () => asking.current?.abort(), []);

  async function send(model: string | null) {
    if (asking.current || !draft.trim()) return;
    const { signal } = (asking.current = new AbortController());
    const turn: Turn = { question: draft, model, answer: UNBEGUN, state: "open" };
    const began = performance.now();
    let answer = UNBEGUN;
    setDraft("");
    setError(null);
    setTurns([...turns, turn]);
    try {
      const response = await request(`/api/v1/endpoints/${endpointId}/chat`, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(chatOf(turns, turn, settings)),
        signal,
      });
      for await (const data of eventsIn(response)) {
        answer = withEvent(answer, data, performance.now() - began);
        setTurns([...turns, { ...turn, answer }]);
      }
      if (!answer.finish) throw new Error("the answer broke off");
      setTurns([...turns, { ...turn, answer, state: "whole" }]);
    } catch (cause) {
      // A connection that is lost within a stream shows as a TypeError.
      if (!signal.aborted)
        setError(cause instanceof TypeError ? new Error("the answer broke off") : (cause as Error));
      const begun = answer.first !== null;
      setTurns(begun ? [...turns, { ...turn, answer, state: signal.aborted ? "stopped" : "broken" }] : turns);
      if (!begun) setDraft((later) => [turn.question, later].filter(Boolean).join("\n"));
    } finally {
      asking.current = null;
    }
  }

  return {
    turns,
    draft,
    setDraft,
    settings,
    setSettings,
    error,
    busy: turns.at(-1)?.state === "open",
    send,
    stop: () => asking.current?.abort(),
    clear: () => {
      setTurns([]);
      setError(null);
    },
  };
}

function chatOf(earlier: Turn[], { question, model }: Turn, settings: Values): Sent<"Chat"> {
  const messages: Sent<"ChatMessage">[] = settings.system?.trim()
    ? [{ role: "system", content: settings.system }]
    : [];
  for (const turn of earlier)
    messages.push({ role: "user", content: turn.question }, { role: "assistant", content: turn.answer.text });
  return {
    messages: [...messages, { role: "user", content: question }],
    model,
    ...typed(SAMPLING, settings),
  };
}
