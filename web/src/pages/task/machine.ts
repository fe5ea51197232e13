/** Sorts the machine's samples into charts, each in one unit. Pure. */
import type { Got } from "@/api/types";
import { spliced } from "@/parts/curves/panels";
import { figure } from "@/ui/format";

type Curve = Got<"Curve">;

const percent = (value: number) => `${figure(value, 3)}%`;
const gibibytes = (value: number) => `${figure(value, 3)} GiB`;
const mebibytes = (value: number) => `${figure(value, 3)} MiB`;
const cores = (value: number) => `${figure(value, 3)} ${value === 1 ? "core" : "cores"}`;

const MEASURES = new Map([
  [
    "gpu use_percent",
    { name: "GPU use", about: "Share of the time in which the card ran a kernel", format: percent },
  ],
  ["gpu memory_gib", { name: "GPU memory", about: "In use on the whole card", format: gibibytes }],
  ["gpu memory_percent", { name: "GPU memory, share", about: "Of all that the card has", format: percent }],
  ["machine cpu_cores", { name: "CPU", about: "Cores that the task kept busy", format: cores }],
  ["machine memory_gib", { name: "Memory", about: "Of all the task's processes", format: gibibytes }],
]);

export interface Measure {
  name: string;
  about?: string;
  format?: (value: number) => string;
  curves: Curve[];
}

const keyOf = ({ title, series }: Curve) => `${title.replace(":monitor:", "")} ${series.split("/").at(-1)}`;

/** A measure of a later release gets a plain chart. */
export function measuresOf(whole: Curve[], detail: Curve[] = []): Measure[] {
  const curves = whole.map((curve) => {
    const { x, y } = spliced(
      curve,
      detail.find(({ title, series }) => title === curve.title && series === curve.series),
    );
    return brokenBetweenAttempts({ ...curve, steps: x, values: y as Curve["values"] });
  });
  return [...new Set([...MEASURES.keys(), ...curves.map(keyOf)])]
    .map((key) => ({ name: key, ...MEASURES.get(key), curves: curves.filter((each) => keyOf(each) === key) }))
    .filter((measure) => measure.curves.length)
    .map(inFittingUnit);
}

/** Nothing ran between two attempts, so no line may join them. */
function brokenBetweenAttempts(curve: Curve): Curve {
  const [steps, values] = [[...curve.steps], [...curve.values]];
  for (const start of curve.starts) {
    const at = steps.findIndex((step) => step >= start.step);
    if (at < 1) continue;
    steps.splice(at, 0, start.step - 0.5);
    values.splice(at, 0, "NaN");
  }
  return { ...curve, steps, values };
}

function inFittingUnit(measure: Measure): Measure {
  const small = measure.curves.every(({ values }) => !values.some((value) => Number(value) >= 1));
  if (measure.format !== gibibytes || !small) return measure;
  const curves = measure.curves.map((each) => ({
    ...each,
    values: each.values.map((value) => Number(value) * 1024),
  }));
  return { ...measure, curves, format: mebibytes };
}

/** `node0/gpu1/use_percent` is "node 0, GPU 1". */
export const sourceOf = ({ series }: Curve) =>
  series.split("/").slice(0, -1).join(", ").replace(/^node/, "node ").replace(", gpu", ", GPU ") || series;
