/** Numbers, sizes and times as people read them. */

export const NONE = "–";

/** A reported number, which in JSON may be "NaN" or an infinity. */
export function figure(value: number | string | null | undefined, digits = 4): string {
  if (value == null) return NONE;
  const number = Number(value);
  if (!Number.isFinite(number)) return String(number).replace("Infinity", "∞");
  const size = Math.abs(number);
  if (number !== 0 && (size < 1e-3 || size >= 1e12))
    return Number(number.toPrecision(digits)).toExponential();
  return count(
    Number.isInteger(number) || size >= 10 ** digits
      ? Math.round(number)
      : Number(number.toPrecision(digits)),
  );
}

const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 12 });
export const count = (number: number) => GROUPED.format(number);

export const plural = (number: number, noun: string, nouns = `${noun}s`) =>
  `${count(number)} ${number === 1 ? noun : nouns}`;

export function bytes(size: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  return `${figure(size / 1024 ** power, 3)} ${units[power]}`;
}

/** In its two largest units: `3m 20s`. */
export function duration(seconds: number): string {
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))}s`;
  const whole = Math.round(seconds);
  const parts = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60].map(Math.floor);
  const first = parts.findIndex(Boolean);
  return [first, first + 1]
    .filter((at) => parts[at])
    .map((at) => `${parts[at]}${"dhms"[at]}`)
    .join(" ");
}

export const secondsBetween = (from: string | number, to: string | number) =>
  (new Date(to).getTime() - new Date(from).getTime()) / 1000;

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
export const moment = (time: string | number) => MOMENT.format(new Date(time));

export function ago(time: string | number, now: number): string {
  const seconds = secondsBetween(time, now);
  const size = Math.abs(seconds);
  if (size < 60) return seconds > -5 ? "just now" : "within a minute";
  if (size > 30 * 86400) return DAY.format(new Date(time));
  const amount = duration(size).split(" ")[0];
  return seconds > 0 ? `${amount} ago` : `in ${amount}`;
}

export function shape({
  gpu,
  cpu,
  memory,
}: {
  gpu?: number | null;
  cpu?: number | null;
  memory?: number | string | null;
}) {
  const parts = [
    gpu && `${figure(gpu)} GPU`,
    cpu && `${figure(cpu)} CPU`,
    typeof memory === "number" ? bytes(memory) : memory,
  ];
  return parts.filter(Boolean).join(" · ") || NONE;
}

/** For sorting: "layer 2" comes before "layer 10". */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

export const shortId = (id: string) => id.slice(0, 8);

/** The API's messages start in lower case and have no full stop. */
export function sentence(text: string): string {
  return text
    .replace(/^[a-z]+(?=[ ,:']|$)/, (word) => word[0]!.toUpperCase() + word.slice(1))
    .replace(/(?<=[^.!?\n])$/, ".");
}

/** For a command that the user will paste into a shell. */
export const shellWord = (word: string) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
