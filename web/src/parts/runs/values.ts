import { figure } from "@/ui/format";

/** A parameter's value, which may be any JSON. */
export const valueText = (value: unknown): string =>
  typeof value === "string" ? value : (JSON.stringify(value) ?? "");

/** The same, with a sampled fraction cut to a few digits. */
export const briefValue = (value: unknown) =>
  typeof value === "number" && !Number.isInteger(value) ? figure(value) : valueText(value);
