import type { Got } from "@/api/types";

export type Trial = Got<"Trial">;
type Goal = Got<"Sweep">["goal"];

/** Only a trial that completed has a rank: the value of one that was stopped is from part of a run. */
export function ranked(trials: Trial[], goal: Goal): (Trial & { rank: number | null })[] {
  const tier = ({ status, value }: Trial) => (value === null ? 2 : status === "completed" ? 0 : 1);
  const cost = ({ value }: Trial) => (value ?? 0) * (goal === "min" ? 1 : -1);
  return [...trials]
    .sort((a, b) => tier(a) - tier(b) || cost(a) - cost(b) || a.number - b.number)
    .map((trial, at) => ({ ...trial, rank: tier(trial) === 0 ? at + 1 : null }));
}

/** The completed trials that beat all before them. */
export function records(trials: Trial[], goal: Goal): { number: number; value: number }[] {
  const found: { number: number; value: number }[] = [];
  for (const { number, value, status } of [...trials].sort((a, b) => a.number - b.number)) {
    if (status !== "completed" || value === null) continue;
    const best = found.at(-1)?.value;
    if (best === undefined || (goal === "min" ? value < best : value > best)) found.push({ number, value });
  }
  return found;
}
