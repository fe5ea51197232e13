/** The user's end of a shell session. docs/sessions.md has the protocol. */
import { answer, api, newId, request } from "@/api/client";
import { ApiError } from "@/api/errors";
import { pause } from "@/api/streams";

import { creditIn, creditOf, Kind, pack, unpack, type Frame } from "./frames";

const [CONTROL, MAIN, ERRORS] = [1, 2, 3];
const WINDOW = 1024 * 1024;
const CHUNK = 64 * 1024;
const MOST_BATCH = 512 * 1024;
const LONG_POLL = 20;
const KEEPALIVE = 20_000;
const SILENCE = 120_000;

export interface Size {
  rows: number;
  columns: number;
}

export interface Screen {
  size: () => Size;
  /** Calls `done` once it has drawn the bytes. Only then may the node send more. */
  write: (data: Uint8Array, done: () => void) => void;
  onState: (state: "open" | "reconnecting") => void;
}

export class Shell {
  private readonly id = newId();
  private readonly over = new AbortController();
  private readonly frames: Frame[] = [];
  /** What has been typed, and waits for credit. */
  private readonly typed: Uint8Array[] = [];
  private credit = WINDOW;
  private owed = 0;
  private size: Size | null = null;
  private woken = new AbortController();

  constructor(private readonly screen: Screen) {}

  /** Returns the shell's exit status, or null if the user closed it. */
  async run(task_id: string, node_rank: number): Promise<number | null> {
    const { signal } = this.over;
    try {
      const body = { id: this.id, kind: "shell" as const, node_rank };
      await answer(
        api.POST("/api/v1/tasks/{task_id}/sessions", { params: { path: { task_id } }, body, signal }),
      );
      this.screen.onState("open");
      this.frames.unshift(
        ...[CONTROL, MAIN, ERRORS].map((stream) => ({ kind: Kind.open, stream, content: new Uint8Array() })),
        { kind: Kind.end, stream: ERRORS, content: new Uint8Array() },
        control({ command: [], size: this.screen.size(), term: "xterm-256color" }),
      );
      const status = await Promise.race([this.keepReceiving(), this.keepSending()]);
      this.close(`it exited with status ${status}`);
      return status;
    } catch (error) {
      if (signal.aborted) return null;
      this.close((error as Error).message);
      throw error;
    }
  }

  type(data: Uint8Array) {
    for (let at = 0; at < data.length; at += CHUNK) this.typed.push(data.subarray(at, at + CHUNK));
    this.woken.abort();
  }

  resize(size: Size) {
    this.size = size;
    this.woken.abort();
  }

  /** If the gateway does not get this, the node closes the session for its silence. */
  close(reason = "its user left") {
    if (this.over.signal.aborted) return;
    this.over.abort();
    api
      .POST("/api/v1/sessions/{session_id}/close", {
        params: { path: { session_id: this.id } },
        body: { reason: reason.slice(0, 1000) },
        keepalive: true,
      })
      .catch(() => {});
  }

  private nextBatch(): Frame[] {
    const batch = this.frames.splice(0);
    if (this.size) batch.push(control({ size: this.size }));
    this.size = null;
    for (let size = 0; size < MOST_BATCH && this.typed[0] && this.typed[0].length <= this.credit;) {
      const content = this.typed.shift()!;
      batch.push({ kind: Kind.data, stream: MAIN, content });
      this.credit -= content.length;
      size += content.length + 9;
    }
    return batch;
  }

  /** An empty batch goes when there is nothing to say, since only an untaken one shows that the node is gone. */
  private async keepSending(): Promise<never> {
    for (let number = 0; ; number++) {
      let batch = this.nextBatch();
      if (!batch.length) {
        this.woken = new AbortController();
        await pause(KEEPALIVE, AbortSignal.any([this.woken.signal, this.over.signal]));
        batch = this.nextBatch();
      }
      const deadline = Date.now() + SILENCE;
      const put = {
        method: "PUT",
        body: pack(batch),
        headers: { "Content-Type": "application/octet-stream" },
      };
      while ((await this.exchange(number, put))?.status !== 204)
        if (Date.now() > deadline) throw new Error("the node was out of reach for two minutes");
    }
  }

  private async keepReceiving(): Promise<number> {
    let told = "";
    for (let number = 0; ;) {
      const reply = await this.exchange(number);
      if (reply?.status !== 200) continue;
      number++;
      for (const { kind, stream, content } of unpack(reply.body)) {
        if (kind === Kind.reset)
          throw new Error(new TextDecoder().decode(content) || "the shell was cut off");
        if (stream === MAIN && kind === Kind.data)
          this.screen.write(content, () => this.drawn(content.length));
        if (stream === MAIN && kind === Kind.credit) {
          this.credit += creditIn(content);
          this.woken.abort();
        }
        if (stream === CONTROL && kind === Kind.data) told += new TextDecoder().decode(content);
      }
      if (told.endsWith("\n")) return (JSON.parse(told) as { status: number }).status;
    }
  }

  private drawn(size: number) {
    this.owed += size;
    if (this.owed < WINDOW / 4) return;
    this.frames.push({ kind: Kind.credit, stream: MAIN, content: creditOf(this.owed) });
    this.owed = 0;
    this.woken.abort();
  }

  private outage = false;

  /** One try. It gives null in an outage, and throws once the session is over. */
  private async exchange(number: number, init?: RequestInit) {
    const wait = this.outage ? 1 : LONG_POLL;
    const signal = AbortSignal.any([this.over.signal, AbortSignal.timeout((wait + 15) * 1000)]);
    let reply = null;
    try {
      const response = await request(`/api/v1/sessions/${this.id}/batches/${number}?wait=${wait}`, {
        ...init,
        signal,
      });
      reply = { status: response.status, body: new Uint8Array(await response.arrayBuffer()) };
    } catch (error) {
      if (this.over.signal.aborted || (error instanceof ApiError && !error.passing)) throw error;
      await pause(500, this.over.signal);
    }
    this.over.signal.throwIfAborted();
    if (this.outage !== !reply) this.screen.onState(reply ? "open" : "reconnecting");
    this.outage = !reply;
    return reply;
  }
}

function control(message: object): Frame {
  return {
    kind: Kind.data,
    stream: CONTROL,
    content: new TextEncoder().encode(`${JSON.stringify(message)}\n`),
  };
}
