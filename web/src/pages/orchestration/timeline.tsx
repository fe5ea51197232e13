/** Use over time: the choice of how far back, the read, and its chart. */
import { Center, SegmentedControl, Skeleton, Text } from "@mantine/core";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import { Chart } from "@/charts/Chart";
import type { Line } from "@/charts/lines";
import { kindName } from "@/parts/quotas";
import { useQueryState } from "@/ui/address";
import { figure, sentence } from "@/ui/format";

const SPANS = [
  { label: "Hour", value: "hour", step: "1m", points: 60 },
  { label: "Day", value: "day", step: "10m", points: 144 },
  { label: "Week", value: "week", step: "1h", points: 168 },
  { label: "Month", value: "month", step: "1d", points: 31 },
  { label: "Year", value: "year", step: "1d", points: 365 },
] as const;

function useTimeSpan() {
  const [query] = useQueryState();
  return SPANS.find(({ value }) => value === query.get("last")) ?? SPANS[0];
}

export function TimeSpanPicker() {
  const [, change] = useQueryState();
  return (
    <SegmentedControl
      aria-label="How far back the charts go"
      size="xs"
      data={SPANS.map(({ label, value }) => ({ label, value }))}
      value={useTimeSpan().value}
      onChange={(last) => change({ last })}
    />
  );
}

export function useTimeline(by: "cluster" | "team") {
  const { step, points } = useTimeSpan();
  return useLive({
    key: ["timeline", by, step, points],
    on: { usage: true, setup: true },
    every: 20_000,
    keep: true,
    read: (signal) =>
      answer(api.GET("/api/v1/usage/timeline", { params: { query: { by, step, points } }, signal })),
  });
}

interface Props {
  timeline: ReturnType<typeof useTimeline>;
  name: string;
  kind: "gpu" | "cpu";
  /** Level lines, such as the capacity, as they are today. */
  bounds: { label: string; amount: number | undefined; color: number }[];
  height: number;
}

const LEGEND = 28;

export function UseChart({ timeline: { data, error }, name, kind, bounds, height }: Props) {
  const means = data?.series.find((series) => series.name === name)?.[kind];
  if (!data || !means) {
    if (!error) return <Skeleton h={height + LEGEND} />;
    return (
      <Center h={height + LEGEND} role="alert">
        <Text size="sm" c="dimmed">
          {sentence(error.message)}
        </Text>
      </Center>
    );
  }
  const [since, until] = [Date.parse(data.since) / 1000, Date.parse(data.until) / 1000];
  const x = [...means.map((_, at) => since + at * data.step_seconds), until];
  const lines: Line[] = [
    { label: `Mean ${kindName(kind)}`, x, y: [...means, means.at(-1) ?? 0], filled: true },
    ...bounds.flatMap(({ label, amount, color }) =>
      amount === undefined ? [] : [{ label, x, y: x.map(() => amount), dashed: true, color }],
    ),
  ];
  return (
    <Chart
      label={`${kindName(kind)} in use over time: ${name}`}
      lines={lines}
      x="time"
      draw="steps"
      height={height}
      fromZero
      format={(value) => figure(value, 3)}
    />
  );
}
