import { useElementSize } from "@mantine/hooks";
import { useNavigate } from "react-router";

import { briefValue } from "@/parts/runs/values";
import { figure } from "@/ui/format";

import type { Trial } from "./ranking";
import type { Scale } from "./scales";
import classes from "./sweeps.module.css";

interface Props {
  label: string;
  /** Each has a value. */
  trials: Trial[];
  best: number | undefined;
  xOf: (trial: Trial) => unknown;
  x: Scale;
  y: Scale;
  /** Drawn as a line of steps. */
  records?: { number: number; value: number }[];
  height: number;
}

const [TOP, RIGHT, BOTTOM] = [6, 8, 24];
const LETTER = 6.6;

/** Drawn as SVG, since several trials may share an x, and each point leads to its task. The table has the same by keyboard. */
export function Scatter({ label, trials, best, xOf, x, y, records = [], height }: Props) {
  const { ref, width } = useElementSize();
  const navigate = useNavigate();
  const left = 12 + LETTER * Math.max(3, ...y.ticks.map((tick) => tick.label.length));
  const across = (place: number) => left + place * (width - left - RIGHT);
  const down = (place: number) => TOP + (1 - place) * (height - TOP - BOTTOM);
  const letters = Math.max(5, Math.floor((width - left) / x.ticks.length / LETTER));
  const stairs = records.map(({ number, value }, at) => {
    const [px, py] = [across(x.placeOf(number)), down(y.placeOf(value))];
    return at ? `H${px}V${py}` : `M${px},${py}`;
  });
  const bestLast = [...trials].sort((a, b) => Number(a.number === best) - Number(b.number === best));
  return (
    <div ref={ref} className={classes.scatter} style={{ height }}>
      {width > 0 && (
        <svg width={width} height={height} role="img" aria-label={label} data-points={trials.length}>
          {y.ticks.map(({ place, label }) => (
            <g key={place} transform={`translate(0 ${down(place)})`}>
              <line x1={left} x2={width - RIGHT} />
              <text x={left - 8} dy="0.35em" textAnchor="end">
                {label}
              </text>
            </g>
          ))}
          {x.ticks.map(({ place, label }) => (
            <g key={place} transform={`translate(${across(place)} 0)`}>
              <line y1={TOP} y2={height - BOTTOM} />
              <text y={height - 7} textAnchor="middle">
                {label.length > letters ? `${label.slice(0, letters - 1)}…` : label}
              </text>
            </g>
          ))}
          {stairs.length > 0 && <path d={`${stairs.join("")}H${across(1)}`} />}
          {bestLast.map((trial) => (
            <circle
              key={trial.number}
              cx={across(x.placeOf(xOf(trial)))}
              cy={down(y.placeOf(trial.value))}
              r={trial.number === best ? 6.5 : trials.length > 200 ? 3 : 4.5}
              data-look={
                trial.number === best ? "best" : trial.status === "completed" ? "completed" : "stopped"
              }
              onClick={() => trial.task_id && void navigate(`/tasks/${trial.task_id}`)}
            >
              <title>{describe(trial)}</title>
            </circle>
          ))}
        </svg>
      )}
    </div>
  );
}

const describe = ({ number, value, status, parameters }: Trial) =>
  [
    `Trial ${number}, ${status}: ${figure(value)}`,
    ...Object.entries(parameters).map(([name, each]) => `${name} = ${briefValue(each)}`),
  ].join("\n");
