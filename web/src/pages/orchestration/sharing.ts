/** A team's use of one kind of resource, against its terms. */
import { amounts, stated } from "@/parts/quotas";
import type { Team } from "@/parts/teams";

export interface Share {
  kind: string;
  used: number;
  guaranteed: number | undefined;
  limit: number | undefined;
  borrowed: number;
}

export function leadingKind({ used, guaranteed, limit }: Team): "gpu" | "cpu" {
  return used.gpu || amounts(guaranteed).gpu || amounts(limit).gpu ? "gpu" : "cpu";
}

/** With no guarantee of it, only the leading kind is borrowed: a task with GPUs is judged by its GPUs. */
export function shareOf(team: Team, kind: string): Share {
  const [used, guaranteed] = [stated(team.used)[kind] ?? 0, amounts(team.guaranteed)[kind]];
  const counts = guaranteed !== undefined || kind === leadingKind(team);
  const borrowed = counts ? Number(Math.max(0, used - (guaranteed ?? 0)).toFixed(6)) : 0;
  return { kind, used, guaranteed, limit: stated(team.limit)[kind], borrowed };
}

/** Largest first. Not by use, so that rows keep their places. */
export const byGuarantee = (teams: Team[]) =>
  [...teams].sort((a, b) => (amounts(b.guaranteed).gpu ?? 0) - (amounts(a.guaranteed).gpu ?? 0));
