/** Every period from `since` to `until`, in seconds, each with its row if it had a request. */
export function everyPeriod<Row extends { period: string | null }>(
  { since, until, rows }: { since: string; until: string; rows: Row[] },
  length: number,
): { x: number[]; rows: (Row | undefined)[] } {
  const seconds = (time: string) => Date.parse(time) / 1000;
  const first = Math.floor(seconds(since) / length) * length;
  const x = Array.from(
    { length: Math.ceil((seconds(until) - first) / length) },
    (_, at) => first + at * length,
  );
  const known = new Map(rows.map((row) => [seconds(row.period!), row]));
  return { x, rows: x.map((start) => known.get(start)) };
}
