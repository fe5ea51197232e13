import "uplot/dist/uPlot.min.css";

import { useLayoutEffect, useMemo, useRef, useState, type KeyboardEvent } from "react";
import uPlot from "uplot";

import { count, figure, moment } from "@/ui/format";

import classes from "./chart.module.css";
import { drawable, nearest, smoothed, type Line } from "./lines";
import { colorAt, usePalette } from "./palette";
import { axisNumber, optionsFor, type Live, type Look, type Marker, type Range } from "./plotting";

interface Props {
  /** Names it for a screen reader. */
  label: string;
  /** Keep the array between draws (`useMemo`) where it is long. */
  lines: Line[];
  /** What x counts. "time" is seconds since 1970. */
  x?: string;
  draw?: Look["draw"];
  height?: number;
  log?: boolean;
  fromZero?: boolean;
  /** From 0 to below 1. The raw line stays, faintly. */
  smoothing?: number;
  /** Upright lines, such as where an attempt begins. */
  markers?: Marker[];
  range?: Range | null;
  /** By dragging and a double click, or the keys +, -, the arrows and 0. */
  onZoom?: (range: Range | null) => void;
  format?: (value: number) => string;
}

export function Chart({
  label,
  lines,
  x = "step",
  draw = "line",
  height = 240,
  log = false,
  fromZero = false,
  smoothing = 0,
  markers,
  range,
  onZoom,
  format,
}: Props) {
  const palette = usePalette();
  const [hidden, setHidden] = useState<ReadonlySet<string>>(new Set());
  const [cursor, setCursor] = useState<number | null>(null);
  const colors = lines.map((line, at) => colorAt(palette, line.color ?? at));

  const data = useMemo(() => {
    const raw = lines.map((line): [number[], (number | null)[]] => [line.x, drawable(line.y, log)]);
    const tables = smoothing ? [...raw, ...raw.map(([x, y]) => [x, smoothed(y, smoothing)])] : raw;
    return tables.length ? uPlot.join(tables as uPlot.AlignedData[]) : ([[]] as uPlot.AlignedData);
  }, [lines, log, smoothing]);

  const series = lines.map(({ label, dashed, filled }, at) => ({
    stroke: colors[at]!,
    dashed,
    filled,
    show: !hidden.has(label),
  }));
  const { holder, plot } = usePlot(
    {
      series: smoothing ? [...series.map((each) => ({ ...each, faint: true })), ...series] : series,
      text: palette.text,
      grid: palette.grid,
      height,
      time: x === "time",
      log,
      fromZero,
      draw,
      zooms: Boolean(onZoom),
    },
    data,
    { range, markers, format: format ?? axisNumber, onZoom, onCursor: setCursor },
  );

  const zoomByKey = (event: KeyboardEvent) => {
    const { min = 0, max = 0 } = plot.current?.scales.x ?? {};
    const step = (max - min) / 4;
    const moves: Record<string, Range | null> = {
      "+": [min + step, max - step],
      "=": [min + step, max - step],
      "-": [min - 2 * step, max + 2 * step],
      ArrowLeft: [min - step, max - step],
      ArrowRight: [min + step, max + step],
      "0": null,
    };
    const moved = moves[event.key];
    if (moved === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    onZoom?.(moved);
  };
  const toggle = (name: string) =>
    setHidden(new Set(hidden.has(name) ? [...hidden].filter((each) => each !== name) : [...hidden, name]));
  const valueOf = (line: Line) => {
    const value = cursor === null ? line.y.at(-1) : line.y[nearest(line.x, cursor)];
    return format && typeof value === "number" ? format(value) : figure(value);
  };

  return (
    <figure className={classes.chart} aria-label={label} data-points={data[0].length}>
      <div
        ref={holder}
        className={classes.plot}
        style={{ height }}
        role="img"
        aria-label={onZoom ? `${label}. Plus and minus zoom, the arrows move, and 0 shows all.` : label}
        tabIndex={onZoom && 0}
        onKeyDown={zoomByKey}
      />
      <figcaption className={classes.legend}>
        {lines.map((line, at) => (
          <button
            key={at}
            type="button"
            className={classes.entry}
            aria-pressed={!hidden.has(line.label)}
            title={line.label}
            onClick={() => toggle(line.label)}
          >
            <span
              className={classes.swatch}
              style={{ color: colors[at], borderTopStyle: line.dashed ? "dotted" : "solid" }}
            />
            <span className={classes.label}>{line.label}</span>
            <span className={classes.value}>{valueOf(line)}</span>
          </button>
        ))}
        {cursor !== null && (
          <span className={classes.place}>
            {x === "time" ? moment(cursor * 1000) : `${x} ${count(cursor)}`}
          </span>
        )}
      </figcaption>
    </figure>
  );
}

function usePlot(look: Look, data: uPlot.AlignedData, live: Live) {
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const latest = useRef({ look, data, live });
  useLayoutEffect(() => {
    latest.current = { look, data, live };
  });

  const lookKey = JSON.stringify(look);
  useLayoutEffect(() => {
    const element = holder.current!;
    const { look, data } = latest.current;
    const made = new uPlot(
      optionsFor(look, element.clientWidth, () => latest.current.live),
      data,
      element,
    );
    const resizing = new ResizeObserver(() => {
      if (element.clientWidth !== made.width)
        made.setSize({ width: element.clientWidth, height: look.height });
    });
    resizing.observe(element);
    plot.current = made;
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, [lookKey]);

  const viewKey = JSON.stringify([live.range, live.markers]);
  useLayoutEffect(() => plot.current?.setData(data), [data, viewKey]);
  return { holder, plot };
}
