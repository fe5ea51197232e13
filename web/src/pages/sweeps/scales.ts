/** The axes of a scatter plot. */
import { axisNumber } from "@/charts/plotting";
import { briefValue, valueText } from "@/parts/runs/values";

export interface Scale {
  /** From 0 to 1. */
  placeOf: (value: unknown) => number;
  ticks: { place: number; label: string }[];
}

const PADDING = 0.06;
const MOST_TICKS = 6;

/** On a logarithmic one, every number must be above zero. */
export function numberScale(numbers: number[], { log = false, whole = false } = {}): Scale {
  const turn = log ? Math.log10 : (number: number) => number;
  const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
  const [low, span] = [turn(least), turn(most) - turn(least)];
  const placeOf = (value: unknown) =>
    span ? PADDING + ((1 - 2 * PADDING) * (turn(Number(value)) - low)) / span : 0.5;
  const powers = log && span >= 2;
  const values = !span
    ? [least]
    : powers
      ? roundNumbers(low, low + span, true).map((power) => Number(`1e${power}`))
      : roundNumbers(least, most, whole);
  return {
    placeOf,
    ticks: values
      .map((value) => ({ place: placeOf(value), label: axisNumber(value) }))
      .filter(({ place }) => place >= 0 && place <= 1),
  };
}

function roundNumbers(least: number, most: number, whole: boolean): number[] {
  const rough = Math.max((most - least) / (MOST_TICKS - 1), whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5].map((each) => each * power).find((each) => each >= rough) ?? 10 * power;
  const first = Math.floor(least / step);
  return Array.from({ length: MOST_TICKS + 1 }, (_, at) => (first + at) * step);
}

export function choiceScale(choices: unknown[]): Scale {
  const places = new Map(choices.map((choice, at) => [valueText(choice), (at + 0.5) / choices.length]));
  const placeOf = (value: unknown) => places.get(valueText(value)) ?? 0;
  const every = Math.ceil(choices.length / MOST_TICKS);
  return {
    placeOf,
    ticks: choices
      .filter((_, at) => at % every === 0)
      .map((choice) => ({ place: placeOf(choice), label: briefValue(choice) })),
  };
}
