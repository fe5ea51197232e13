/** The one unbroken stretch of a console that the page holds. It grows towards the reader, and sheds its far end. */
import { pause } from "@/api/streams";

import type { Asked, ConsolePage } from "./reading";
import { withoutOverdrawn, type Entry } from "./rows";

export const MOST_ENTRIES = 5000;
const MOST_CHARACTERS = 16_000_000;
const PAGE = 400;
const CONTEXT = 100;
const WAIT = 25;
const LEAST_GAP = 150;

export interface Held {
  entries: Entry[];
  /** It holds the lines above `start`, up to and with `after`. */
  start: number;
  after: number;
  first: number;
  total: number;
  ended: boolean;
  /** A line, or the end, that it is on its way to. Until then it holds what it held. */
  seeking: number | "end" | null;
  outage: boolean;
  error: Error | null;
}

export interface View {
  following: boolean;
  nearStart: boolean;
  nearEnd: boolean;
}

export type Read = (asked: Asked, signal: AbortSignal, onOutage: () => void) => Promise<ConsolePage>;

export class Stretch {
  private held: Held = {
    ...{ entries: [], start: 0, after: 0, first: 1, total: 0 },
    ...{ ended: false, seeking: "end", outage: false, error: null },
  };
  private view: View = { following: false, nearStart: false, nearEnd: false };
  private readonly listeners = new Set<() => void>();

  constructor(private readonly read: Read) {}

  readonly snapshot = () => this.held;

  readonly subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  look(view: View) {
    this.view = view;
    this.listeners.forEach((listener) => listener());
  }

  /** Takes effect at the next `run`. */
  seek(place: number | "end") {
    const { start, after, total, seeking } = this.held;
    const has = place === "end" ? after >= total : start < place && place <= after;
    if (seeking !== null || !has) this.change({ seeking: place });
  }

  /** Reads as the view needs, until the signal is given. A later run goes on where this one was. */
  async run(signal: AbortSignal) {
    this.change({ error: null, ended: false });
    try {
      if (this.held.seeking !== null) await this.arrive(this.held.seeking, signal);
      await Promise.all([this.readLater(signal), this.readEarlier(signal)]);
    } catch (error) {
      if (!signal.aborted) this.change({ error: error as Error, outage: false });
    }
  }

  private async arrive(place: number | "end", signal: AbortSignal): Promise<void> {
    const from = place === "end" ? 0 : Math.max(0, place - 1 - CONTEXT);
    const page = await this.page(place === "end" ? { tail: PAGE } : { after: from, limit: PAGE }, signal);
    if (from > page.total) return this.arrive("end", signal);
    const start = place === "end" ? (page.lines[0]?.number ?? page.after + 1) - 1 : from;
    this.view = { ...this.view, nearStart: false, nearEnd: false };
    this.change({ ...factsOf(page), entries: withoutOverdrawn(page.lines), start, seeking: null });
  }

  private async readLater(signal: AbortSignal) {
    for (;;) {
      await this.until(signal, ({ after, total, ended, entries }, { following, nearEnd }) =>
        after < total
          ? following || nearEnd
          : !ended && (following || nearEnd || entries.length < MOST_ENTRIES - PAGE),
      );
      const { after, total } = this.held;
      if (this.view.following && total - after > MOST_ENTRIES) {
        await this.arrive("end", signal);
        continue;
      }
      const page = await this.page({ after, limit: PAGE, wait: after < total ? 0 : WAIT }, signal);
      if (this.held.after !== after) continue;
      const all = withoutOverdrawn([...this.held.entries, ...page.lines]);
      const entries = all.slice(all.length - fitting([...all].reverse()));
      const start = entries.length < all.length ? entries[0]!.number - 1 : this.held.start;
      this.change({ ...factsOf(page), entries, start });
      await pause(page.after < page.total ? 0 : LEAST_GAP, signal);
    }
  }

  private async readEarlier(signal: AbortSignal) {
    for (;;) {
      await this.until(signal, ({ start, first }, { nearStart }) => nearStart && start >= first);
      const { start } = this.held;
      let page = await this.page({ before: start + 1, tail: PAGE }, signal);
      const lines = [...page.lines];
      while (page.after < Math.min(start, page.total)) {
        page = await this.page({ before: start + 1, after: page.after }, signal);
        lines.push(...page.lines);
      }
      if (this.held.start !== start) continue;
      const all = withoutOverdrawn([...lines, ...this.held.entries]);
      const entries = all.slice(0, fitting(all));
      const after = entries.length < all.length ? entries.at(-1)!.number : this.held.after;
      this.change({
        entries,
        after,
        first: page.first,
        start: lines.length < PAGE ? 0 : lines[0]!.number - 1,
      });
      await pause(50, signal); // For the view to say where it is now.
    }
  }

  private async page(asked: Asked, signal: AbortSignal) {
    const page = await this.read(asked, signal, () => this.change({ outage: true }));
    signal.throwIfAborted();
    if (this.held.outage) this.change({ outage: false });
    return page;
  }

  private async until(signal: AbortSignal, wanted: (held: Held, view: View) => boolean) {
    while (!signal.aborted && !wanted(this.held, this.view))
      await new Promise<void>((resolve) => {
        const wake = () => {
          this.listeners.delete(wake);
          signal.removeEventListener("abort", wake);
          resolve();
        };
        this.listeners.add(wake);
        signal.addEventListener("abort", wake);
      });
    signal.throwIfAborted();
  }

  private change(changes: Partial<Held>) {
    this.held = { ...this.held, ...changes };
    this.listeners.forEach((listener) => listener());
  }
}

const factsOf = ({ after, total, first, ended }: ConsolePage) => ({ after, total, first, ended });

/** How many of the first entries are within the limits. */
function fitting(entries: Entry[]): number {
  let characters = 0;
  const over = entries.findIndex(
    ({ text }, at) => at >= MOST_ENTRIES || (characters += text.length) > MOST_CHARACTERS,
  );
  return over < 0 ? entries.length : over;
}
