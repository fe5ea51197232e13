/** Which charts there are, and what goes into each. Pure. */
import type { Got } from "@/api/types";
import type { Line } from "@/charts/lines";
import type { Marker, Range } from "@/charts/plotting";
import { byName } from "@/ui/format";

export interface Panel {
  name: string;
  title: string;
  /** `task` is a place among the tasks. */
  members: { task: number; state: Got<"SeriesState">; samples: number }[];
}

const MOST_LINES = 20;

/** One task gets a chart for each title. Several get one for each series, with a line for each task. */
export function panelsOf(tasks: Got<"SeriesState">[][], filter: string): Panel[] {
  const words = filter.toLowerCase().split(/\s+/);
  const panels = new Map<string, Panel>();
  tasks.forEach((states, task) => {
    const sizes = new Map<string, number>();
    for (const { title } of states) sizes.set(title, (sizes.get(title) ?? 0) + 1);
    for (const state of [...states].sort((a, b) => byName(a.series, b.series))) {
      const { title, series } = state;
      const whole = series === title ? title : `${title} / ${series}`;
      if (!words.every((word) => whole.toLowerCase().includes(word))) continue;
      const name = tasks.length > 1 ? whole : title;
      if (!panels.has(name)) panels.set(name, { name, title, members: [] });
      const samples =
        sizes.get(title)! > 100 ? 100 : Math.max(sizes.get(title)!, tasks.length) > 12 ? 300 : 1000;
      panels.get(name)!.members.push({ task, state, samples });
    }
  });
  const sorted = [...panels.values()].sort((a, b) => byName(a.name, b.name));
  return tasks.length > 1 ? sorted : sorted.flatMap(split);
}

function split(panel: Panel): Panel[] {
  const parts = Math.ceil(panel.members.length / MOST_LINES);
  return Array.from({ length: parts }, (_, at) => ({
    title: panel.title,
    name: parts > 1 ? `${panel.name} (part ${at + 1})` : panel.name,
    members: panel.members.slice(at * MOST_LINES, (at + 1) * MOST_LINES),
  }));
}

type Points = Pick<Got<"Curve">, "steps" | "values">;

/** The finer points, with the coarse ones on either side, so that the line runs on to the chart's edges. */
export function spliced(coarse: Points, fine?: Points): Pick<Line, "x" | "y"> {
  if (!fine?.steps.length) return { x: coarse.steps, y: coarse.values };
  const from = coarse.steps.filter((step) => step < fine.steps[0]!).length;
  const to = coarse.steps.filter((step) => step <= fine.steps.at(-1)!).length;
  const around = <T>(outer: T[], inner: T[]) => [...outer.slice(0, from), ...inner, ...outer.slice(to)];
  return { x: around(coarse.steps, fine.steps), y: around(coarse.values, fine.values) };
}

/** Where each attempt but the first to report begins. */
export function boundaries(series: { starts: Got<"AttemptStep">[] }[], prefix = ""): Marker[] {
  const first = new Map<number, number>();
  for (const { attempt, step } of series.flatMap(({ starts }) => starts))
    first.set(attempt, Math.min(step, first.get(attempt) ?? Infinity));
  return [...first]
    .sort(([a], [b]) => a - b)
    .slice(1)
    .map(([attempt, x]) => ({ x, label: `${prefix}attempt ${attempt}` }));
}

/** In an address, a zoom is `FROM_TO_NAME`. */
export function zoomText([from, to]: Range, name: string): string {
  return `${Math.floor(from)}_${Math.max(Math.ceil(to), Math.floor(from) + 1)}_${name}`;
}

export function zoomsIn(texts: string[]): Map<string, Range> {
  const zooms = new Map<string, Range>();
  for (const text of texts) {
    const [, from, to, name] = /^(-?\d{1,18})_(-?\d{1,18})_(.*)$/s.exec(text) ?? [];
    if (name !== undefined && Number(from) < Number(to)) zooms.set(name, [Number(from), Number(to)]);
  }
  return zooms;
}
