import { createParser } from "eventsource-parser";

/** The data of each server-sent event. `heard` is told of all bytes, comments too. */
export async function* eventsIn(response: Response, heard?: () => void): AsyncGenerator<string> {
  const ready: string[] = [];
  const parser = createParser({ onEvent: (event) => ready.push(event.data) });
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      heard?.();
      parser.feed(chunk.value);
      yield* ready.splice(0);
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Ends early, with no error, when the signal is given. */
export function pause(milliseconds: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", end);
  });
}
