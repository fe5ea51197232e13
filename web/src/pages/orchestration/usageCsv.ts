/** A usage report as the CSV that `crossdock usage --csv` prints. */
import type { Got } from "@/api/types";
import { csvText } from "@/parts/csv";
import { amounts } from "@/parts/quotas";

type Report = Got<"Usage">;
type Value = string | number | null | undefined;

const FIGURES = ["attempts", "gpu", "cpu", "memory", "gpu_hours", "cpu_hours"] as const;
const TERMS = ["guaranteed_gpu", "limit_gpu", "budget_gpu_hours", "budget_period", "budget_spent"];

export const keysOf = ({ period, by }: Report) => (period ? (["period", ...by] as const) : by);

export function usageCsv(report: Report): string {
  const columns = [...keysOf(report), ...FIGURES];
  // Terms are a whole team's, so they would mislead beside a part of its use.
  const withTerms = keysOf(report).join() === "team";
  const teams = new Map(report.teams.map((team) => [team.name, team]));
  const termsOf = (name: string | null): Value[] => {
    const team = teams.get(name ?? "");
    const guaranteed = team && (amounts(team.guaranteed).gpu ?? 0);
    return [guaranteed, team?.limit.gpu, team?.budget?.gpu_hours, team?.budget?.period, team?.budget?.spent];
  };
  const lines = [
    [...columns, ...(withTerms ? TERMS : [])],
    ...report.rows.map((row) => [
      ...columns.map((column) => row[column]),
      ...(withTerms ? termsOf(row.team) : []),
    ]),
  ];
  return lines.map((line) => `${line.map(cell).join(",")}\n`).join("");
}

export function cell(value: Value): string {
  if (typeof value === "number") return value.toFixed(6).replace(/\.?0+$/, "");
  return csvText(value ?? "");
}
