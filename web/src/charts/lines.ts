/** The arithmetic of a line chart. */

export interface Line {
  label: string;
  /** Rising. For a time axis, seconds since 1970. */
  x: number[];
  /** A gap where it is null, NaN or infinite. */
  y: (number | string | null)[];
  /** Its place in the palette. Default: its place among the lines. */
  color?: number;
  dashed?: boolean;
  filled?: boolean;
}

/** What can be drawn: on a logarithmic axis, only what is above zero. */
export function drawable(y: Line["y"], log = false): (number | null)[] {
  return y.map((value) =>
    typeof value === "number" && Number.isFinite(value) && (!log || value > 0) ? value : null,
  );
}

/** An exponential moving average that is not pulled towards zero at its start. `weight` is from 0 to below 1. */
export function smoothed(y: (number | null)[], weight: number): (number | null)[] {
  let sum = 0;
  let mass = 0;
  return y.map((value) => {
    if (value === null) return null;
    sum = sum * weight + value;
    mass = mass * weight + 1;
    return sum / mass;
  });
}

/** The place in `x` that is closest to `at`, or -1 if `at` lies outside it. */
export function nearest(x: number[], at: number): number {
  if (!x.length || at < x[0]! || at > x.at(-1)!) return -1;
  let [low, high] = [0, x.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (x[middle]! <= at) low = middle;
    else high = middle;
  }
  return at - x[low]! <= x[high]! - at ? low : high;
}
