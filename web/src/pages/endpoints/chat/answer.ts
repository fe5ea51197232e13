/** An answer as it grows from an engine's events, which may hold anything. */

export interface Answer {
  text: string;
  /** What a reasoning model thinks before it answers. */
  reasoning: string;
  /** The engine's count or, until it gives one, the number of events with output. */
  tokens: number;
  counted: boolean;
  /** Milliseconds from the question to the first and the last output. */
  first: number | null;
  last: number;
  /** Why the engine ended it. */
  finish: string | null;
}

export const UNBEGUN: Answer = {
  text: "",
  reasoning: "",
  tokens: 0,
  counted: false,
  first: null,
  last: 0,
  finish: null,
};

const at = (value: unknown, ...path: (string | number)[]) =>
  path.reduce(
    (inner, name) =>
      inner && typeof inner === "object" ? (inner as Record<string, unknown>)[name] : undefined,
    value,
  );
const textOf = (value: unknown) => (typeof value === "string" ? value : "");

/** Throws the error that an event reports. */
export function withEvent(answer: Answer, data: string, elapsed: number): Answer {
  if (data === "[DONE]") return { ...answer, finish: answer.finish ?? "stop" };
  let event: unknown;
  try {
    event = JSON.parse(data);
  } catch {
    throw new Error("the engine sent something that is not JSON");
  }
  const error = at(event, "error");
  if (error) throw new Error(textOf(at(error, "message")) || textOf(error) || "the engine failed");
  const delta = at(event, "choices", 0, "delta");
  const text = textOf(at(delta, "content"));
  const reasoning = textOf(at(delta, "reasoning") ?? at(delta, "reasoning_content"));
  const tokens = at(event, "usage", "completion_tokens");
  return {
    ...answer,
    text: answer.text + text,
    reasoning: answer.reasoning + reasoning,
    finish: textOf(at(event, "choices", 0, "finish_reason")) || answer.finish,
    ...((text || reasoning) && { tokens: answer.tokens + 1, first: answer.first ?? elapsed, last: elapsed }),
    ...(typeof tokens === "number" && { tokens, counted: true }),
  };
}

/** From the first token on, so that a cold start does not count. Null if all came at once. */
export function tokensPerSecond({ tokens, first, last }: Answer): number | null {
  return first === null || tokens < 2 || last - first < 50 ? null : ((tokens - 1) * 1000) / (last - first);
}
