/** Reads a reported table, in the format that docs/plots.md gives. Pure. */

import { csvText } from "@/parts/csv";
import { byName } from "@/ui/format";

export type Cell = string | number | boolean | null;

export interface Reported {
  columns: string[];
  rows: Cell[][];
}

function cellOf(cell: unknown): Cell {
  if (typeof cell !== "object" || cell === null) return cell as Cell;
  const [kind, value] = Object.entries(cell)[0] ?? [];
  if (kind === "float") return Number(value);
  if (kind === "seconds") return `${String(value)} s`;
  return typeof value === "string" ? value : JSON.stringify(cell);
}

/** Null if it is not such a table. */
export function tableIn(json: string): Reported | null {
  try {
    const { columns, rows } = JSON.parse(json) as { columns: unknown[]; rows: unknown[][] };
    return { columns: columns.map((name) => String(cellOf(name))), rows: rows.map((row) => row.map(cellOf)) };
  } catch {
    return null;
  }
}

/** Missing values and NaN come last either way. */
export function sortedBy(rows: Cell[][], column: number, direction: 1 | -1): Cell[][] {
  const missing = (cell: Cell | undefined) => Number(cell == null || Number.isNaN(cell));
  return [...rows].sort(({ [column]: a }, { [column]: b }) => {
    if (missing(a) || missing(b)) return missing(a) - missing(b);
    const numbers = !Number.isNaN(Number(a) - Number(b));
    return direction * (numbers ? Number(a) - Number(b) : byName(String(a), String(b)));
  });
}

/** A table from a CSV file holds its numbers as text, and a negative one is no formula. */
export function csvOf({ columns, rows }: Reported): string {
  const field = (cell: Cell) =>
    typeof cell === "string" && !/^[-+]?[\d.]+(e[-+]?\d+)?$/i.test(cell) ? csvText(cell) : String(cell ?? "");
  return [columns, ...rows].map((row) => `${row.map(field).join(",")}\r\n`).join("");
}
