import classes from "./ui.module.css";

/** An element with `data-tone` has its colour in `var(--tone)`. */
export type Tone = "good" | "bad" | "wait" | "busy" | "quiet";

const STATUSES: Record<Exclude<Tone, "quiet">, string[]> = {
  good: ["completed", "active", "reused", "delivered"],
  bad: ["failed"],
  wait: ["queued", "pending", "draining", "stopping", "requeued"],
  busy: ["running", "loading"],
};

export function toneOf(status: string): Tone {
  return (Object.entries(STATUSES).find(([, each]) => each.includes(status))?.[0] ?? "quiet") as Tone;
}

/** Of a task, an attempt, an endpoint, a step or anything else. */
export function Status({ status, tone = toneOf(status) }: { status: string; tone?: Tone }) {
  return (
    <span className={classes.status} data-tone={tone}>
      {status}
    </span>
  );
}
