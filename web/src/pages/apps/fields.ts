/** What a form asks for, and what was typed into it. */
import type { Got } from "@/api/types";
import { writtenSize } from "@/pages/task-form/fields";
import { count } from "@/ui/format";

export interface Field {
  type: "boolean" | "integer" | "number" | "string" | "text" | "volume";
  /** Default: its name. */
  title?: string;
  help?: string;
  minimum?: number | null;
  maximum?: number | null;
  choices?: (string | number)[] | null;
  default?: string | null;
}
export type Schema = Record<string, Field>;
/** As typed. Empty text leaves a field to its default. */
export type Values = Record<string, string>;

const isNumeric = (field: Field) => field.type === "integer" || field.type === "number";

/** Those of the schema's fields that are filled in. */
export function stated(schema: Schema, values: Values): Values {
  return Object.fromEntries(
    Object.entries(values)
      .filter(([name, text]) => name in schema && text.trim())
      .map(([name, text]) => [name, text.trim()]),
  );
}

/** Likewise, with numbers as numbers. What is no number stays text, for the API to refuse. */
export function typed(schema: Schema, values: Values): Record<string, string | number> {
  return Object.fromEntries(
    Object.entries(stated(schema, values)).map(([name, text]) => [
      name,
      isNumeric(schema[name]!) && Number.isFinite(Number(text)) ? Number(text) : text,
    ]),
  );
}

export function faultIn(field: Field, text: string): string | undefined {
  if (!isNumeric(field) || !text.trim()) return undefined;
  const [number, { minimum, maximum }] = [Number(text), field];
  if (!Number.isFinite(number)) return "Give a number.";
  if (field.type === "integer" && !Number.isInteger(number)) return "Give a whole number.";
  if (minimum != null && number < minimum) return `The least is ${count(minimum)}.`;
  if (maximum != null && number > maximum) return `The most is ${count(maximum)}.`;
  return undefined;
}

export function shapeValues({ gpu, cpu, memory }: Got<"Resources-Output">): Values {
  return { gpu: String(gpu ?? ""), cpu: String(cpu ?? ""), memory: writtenSize(memory) };
}

export function shapeSchema(usual?: Got<"Resources-Output">): Schema {
  const defaults = usual && shapeValues(usual);
  return {
    gpu: { type: "number", title: "GPUs", minimum: 0, default: defaults?.gpu },
    cpu: { type: "number", title: "CPUs", minimum: 0, default: defaults?.cpu },
    memory: { type: "string", title: "Memory, such as 16Gi", default: defaults?.memory },
  };
}

/** From `NAME=value` on each line. */
export function variablesIn(text: string): Values {
  return Object.fromEntries(
    text
      .split("\n")
      .filter((line) => line.trim())
      .map((line, at) => {
        const sign = line.indexOf("=");
        if (sign < 1) throw new Error(`variable ${at + 1} must be written as NAME=value`);
        return [line.slice(0, sign).trim(), line.slice(sign + 1)];
      }),
  );
}
