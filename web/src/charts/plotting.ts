/** Turns a chart's settings into uPlot's options. */
import uPlot from "uplot";

import { figure } from "@/ui/format";

import type { Line } from "./lines";

export type Range = [from: number, to: number];

export interface Marker {
  x: number;
  label: string;
}

export interface Look {
  series: (Pick<Line, "dashed" | "filled"> & { stroke: string; faint?: boolean; show: boolean })[];
  text: string;
  grid: string;
  height: number;
  time: boolean;
  log: boolean;
  fromZero: boolean;
  draw: "line" | "steps" | "bars" | "points";
  zooms: boolean;
}

/** What may change without the plot being made again. */
export interface Live {
  range?: Range | null;
  markers?: Marker[];
  format: (value: number) => string;
  onZoom?: (range: Range | null) => void;
  onCursor: (x: number | null) => void;
}

const FONT = "11px 'Inter Variable', system-ui, sans-serif";
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
const WHOLE_STEPS = Array.from({ length: 19 }, (_, power) =>
  [1, 2, 5].map((each) => each * 10 ** power),
).flat();

export const axisNumber = (value: number) =>
  Math.abs(value) >= 1e4 && Math.abs(value) < 1e15 ? COMPACT.format(value) : figure(value, 6);

export function optionsFor(look: Look, width: number, live: () => Live): uPlot.Options {
  const axis = {
    stroke: look.text,
    font: FONT,
    ticks: { show: false },
    grid: { stroke: look.grid, width: 1 },
  };
  const steps = { incrs: WHOLE_STEPS, values: (_: uPlot, ticks: number[]) => ticks.map(axisNumber) };
  return {
    width,
    height: look.height,
    padding: [10, 18, 0, 0],
    legend: { show: false },
    cursor: {
      y: false,
      drag: { x: look.zooms, y: false, setScale: false, dist: 6 },
      bind: { dblclick: () => () => (live().onZoom?.(null), null) },
    },
    scales: {
      x: {
        time: look.time,
        range: (_, min, max) => live().range ?? (min === max ? [min - 1, max + 1] : [min, max]),
      },
      y: look.log
        ? { distr: 3 }
        : look.fromZero
          ? { range: (_, __, max) => [0, max > 0 ? max * 1.08 : 1] }
          : {},
    },
    axes: [
      { ...axis, size: look.time ? 38 : 26, space: 70, ...(look.time ? {} : steps) },
      {
        ...axis,
        space: 36,
        values: (_, ticks: (number | null)[]) =>
          ticks.map((tick) => (tick === null ? "" : live().format(tick))),
        size: (_, labels: string[] | null) =>
          14 + 6.6 * Math.max(4, ...(labels ?? []).map((each) => each.length)),
      },
    ],
    series: [{}, ...look.series.map((series) => seriesFor(series, look.draw))],
    hooks: {
      draw: [(plot) => drawMarkers(plot, live().markers ?? [], look.text)],
      setCursor: [
        ({ cursor: { idx }, data }) => live().onCursor(idx == null ? null : (data[0][idx] ?? null)),
      ],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (width > 0) live().onZoom?.([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
        },
      ],
    },
  };
}

function seriesFor(
  { stroke, faint, dashed, filled, show }: Look["series"][number],
  draw: Look["draw"],
): uPlot.Series {
  const paths = {
    line: undefined,
    steps: uPlot.paths.stepped!({ align: 1 }),
    bars: uPlot.paths.bars!({ size: [0.7, 40] }),
    points: () => null,
  };
  // A line of one point, or a point between two gaps, would not show at all.
  const fewPoints = (plot: uPlot, index: number) =>
    (plot.data[index] as (number | null)[]).filter((y) => y != null).length < 25;
  return {
    show,
    stroke,
    alpha: faint ? 0.22 : 1,
    width: faint || draw === "bars" ? 1 : 1.6,
    dash: dashed ? [5, 4] : undefined,
    fill: draw === "bars" ? `${stroke}b0` : filled ? `${stroke}24` : undefined,
    paths: dashed && draw !== "line" ? paths.steps : paths[draw],
    points: {
      show: !faint && !dashed && (draw === "points" || (draw === "line" && fewPoints)),
      size: draw === "points" ? 8 : 5,
      fill: stroke,
    },
  };
}

function drawMarkers(plot: uPlot, markers: Marker[], color: string) {
  const { ctx, bbox } = plot;
  const ratio = uPlot.pxRatio;
  ctx.save();
  Object.assign(ctx, {
    strokeStyle: color,
    fillStyle: color,
    lineWidth: ratio,
    textAlign: "left",
    textBaseline: "top",
  });
  ctx.font = FONT.replace("11", String(11 * ratio));
  ctx.setLineDash([3 * ratio, 3 * ratio]);
  let written = -Infinity;
  for (const { x, label } of markers) {
    const left = Math.round(plot.valToPos(x, "x", true));
    if (left < bbox.left || left > bbox.left + bbox.width) continue;
    ctx.beginPath();
    ctx.moveTo(left, bbox.top);
    ctx.lineTo(left, bbox.top + bbox.height);
    ctx.stroke();
    const room = ctx.measureText(label).width + 8 * ratio;
    const start = left + room > bbox.left + bbox.width ? left - room : left;
    if (start < written) continue;
    ctx.fillText(label, start + 4 * ratio, bbox.top);
    written = start + room;
  }
  ctx.restore();
}
