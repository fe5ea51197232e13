/** Capacities, guarantees and limits, by the kind of thing that they count. */
import type { Got } from "@/api/types";
import { bytes, figure } from "@/ui/format";

type Quota = Omit<Got<"TeamUsage">["limit"], "gpu_types"> & { gpu_types?: Record<string, number> };

/** By `gpu`, `gpu:TYPE`, `cpu` and `memory`. What is not stated is missing, which is not the same as zero. */
export type Amounts = Partial<Record<string, number>>;

/** For a limit, where one on a type of GPU says nothing of the others. */
export function stated({ gpu, cpu, memory, gpu_types = {} }: Quota): Amounts {
  const typed = Object.entries(gpu_types).map(([type, amount]) => [`gpu:${type}`, amount] as const);
  const all = [["gpu", gpu] as const, ...typed, ["cpu", cpu] as const, ["memory", memory] as const];
  return Object.fromEntries(
    all.flatMap(([kind, amount]) => (amount == null ? [] : [[kind, Number(amount)]])),
  );
}

/** For a capacity or a guarantee, where GPUs by type add up to the whole. */
export function amounts(quota: Quota): Amounts {
  const typed = Object.values(quota.gpu_types ?? {});
  return { ...(typed.length > 0 && { gpu: sum(typed) }), ...stated(quota) };
}

export const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

export const kindName = (kind: string) =>
  ({ gpu: "GPUs", cpu: "CPUs", memory: "Memory" })[kind] ?? `${kind.slice("gpu:".length)} GPUs`;

export const amountOf = (kind: string, amount: number) =>
  kind === "memory" ? bytes(amount) : figure(amount);

/** The kinds that any of them states, GPUs first. */
export function kindsIn(...all: Amounts[]): string[] {
  const rank = (kind: string) => (kind === "gpu" ? -2 : ["cpu", "memory"].indexOf(kind));
  return [...new Set(all.flatMap(Object.keys))].sort((a, b) => rank(a) - rank(b));
}

/** "4 GPUs, 16 CPUs", or nothing if none is stated. */
export function inWords(quota: Quota): string {
  const words = (kind: string, amount: number) =>
    kind === "memory"
      ? `${bytes(amount)} of memory`
      : `${figure(amount)} ${kindName(kind).slice(0, amount === 1 ? -1 : undefined)}`;
  return Object.entries(stated(quota))
    .map(([kind, amount = 0]) => words(kind, amount))
    .join(", ");
}
