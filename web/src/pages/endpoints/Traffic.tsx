import { Group, SegmentedControl, SimpleGrid, Text } from "@mantine/core";
import { IconChartLine } from "@tabler/icons-react";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { Chart } from "@/charts/Chart";
import { useQueryState } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { count, duration, figure, NONE } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Section, Stat } from "@/ui/Section";
import { Table } from "@/ui/Table";

import { everyPeriod } from "./periods";
import type { Endpoint } from "./reading";

type Row = Got<"TrafficRow">;

const SPANS = [
  { value: "hour", label: "Last hour", period: "minute", length: 60, periods: 60 },
  { value: "day", label: "Last day", period: "hour", length: 3600, periods: 24 },
  { value: "week", label: "Last week", period: "hour", length: 3600, periods: 168 },
  { value: "month", label: "Last 30 days", period: "day", length: 86400, periods: 30 },
] as const;

const errorsIn = (row: Pick<Row, "errors_by_kind">) =>
  Object.entries(row.errors_by_kind)
    .map(([kind, number]) => `${count(number)} ${kind.replaceAll("_", " ")}`)
    .join(", ");
const median = (timing: Row["duration"]) => (timing ? duration(timing.p50) : NONE);
const tail = (timing: Row["duration"]) => timing && `95% within ${duration(timing.p95)}`;
const callerOf = ({ key, caller, user }: Row) =>
  key ?? (caller === "task" ? `${user}'s tasks` : `${user}, with no key`);

export function Traffic({ endpoint }: { endpoint: Endpoint }) {
  const [query, change] = useQueryState();
  const span = SPANS.find(({ value }) => value === query.get("last")) ?? SPANS[0];
  const traffic = useLive({
    key: ["traffic", endpoint.id, span.value],
    every: 5000,
    keep: true,
    read: async (signal) => {
      const since = new Date(
        (Math.floor(Date.now() / 1000 / span.length) - span.periods + 1) * span.length * 1000,
      ).toISOString();
      const read = (by: "endpoint" | "key" | "model", period?: typeof span.period) =>
        answer(
          api.GET("/api/v1/traffic", {
            params: { query: { endpoint: endpoint.id, since, by: [by], period } },
            signal,
          }),
        );
      const [series, keys, models] = await Promise.all([
        read("endpoint", span.period),
        read("key"),
        read("model"),
      ]);
      return {
        period: span.period,
        total: series.total,
        series: everyPeriod(series, span.length),
        keys: keys.rows,
        models: models.rows,
      };
    },
  });
  return (
    <>
      <Group justify="space-between">
        <SegmentedControl
          size="xs"
          aria-label="Time span"
          data={SPANS.map(({ value, label }) => ({ value, label }))}
          value={span.value}
          onChange={(last) => change({ last })}
        />
        <Text size="xs" c="dimmed">
          Requests are counted. Prompts and answers are never stored.
        </Text>
      </Group>
      <Loaded query={traffic}>
        {({ period, total, series, keys, models }) =>
          total.requests ? (
            <>
              <SimpleGrid cols={5}>
                <Stat label="Requests" about={total.abandoned > 0 && `${count(total.abandoned)} left early`}>
                  {count(total.requests)}
                </Stat>
                <Stat label="Errors" about={errorsIn(total)}>
                  {count(total.errors)}
                </Stat>
                <Stat
                  label="Tokens out"
                  about={`${count(total.input_tokens)} in${total.estimated > total.requests / 100 ? ", partly estimated" : ""}`}
                >
                  {count(total.output_tokens)}
                </Stat>
                <Stat label="First token, median" about={tail(total.time_to_first_token)}>
                  {median(total.time_to_first_token)}
                </Stat>
                <Stat label="Answer, median" about={tail(total.duration)}>
                  {median(total.duration)}
                </Stat>
              </SimpleGrid>
              <Charts period={period} {...series} />
              <Shares title="By key" heading="Key" rows={keys} nameOf={callerOf} />
              {models.length > 1 && (
                <Shares
                  title="By model"
                  heading="Model or adapter"
                  rows={models}
                  nameOf={(row) => row.model ?? NONE}
                />
              )}
            </>
          ) : (
            <Section>
              <Empty
                icon={IconChartLine}
                title="No requests in this time"
                about="A request shows here within seconds of its end. Those from the chat count too."
              />
            </Section>
          )
        }
      </Loaded>
    </>
  );
}

function Charts({ period, x, rows }: { period: string; x: number[]; rows: (Row | undefined)[] }) {
  const amount = (label: string, name: "requests" | "errors" | "input_tokens" | "output_tokens") => ({
    label,
    x,
    y: rows.map((row) => row?.[name] ?? 0),
    filled: true,
  });
  const times = (name: "time_to_first_token" | "duration") => [
    { label: "Median", x, y: rows.map((row) => row?.[name]?.p50 ?? null) },
    { label: "95th percentile", x, y: rows.map((row) => row?.[name]?.p95 ?? null) },
  ];
  const charts = [
    {
      label: `Requests each ${period}`,
      lines: [amount("Requests", "requests"), amount("Errors", "errors")],
      format: figure,
    },
    {
      label: `Tokens each ${period}`,
      lines: [amount("Out", "output_tokens"), amount("In", "input_tokens")],
      format: figure,
    },
    { label: "Time to first token", lines: times("time_to_first_token"), format: duration },
    { label: "Time to answer", lines: times("duration"), format: duration },
  ];
  return (
    <SimpleGrid cols={2}>
      {charts.map((chart) => (
        <Section key={chart.label} title={chart.label}>
          <Chart {...chart} x="time" height={170} fromZero />
        </Section>
      ))}
    </SimpleGrid>
  );
}

function Shares({
  title,
  heading,
  rows,
  nameOf,
}: {
  title: string;
  heading: string;
  rows: Row[];
  nameOf: (row: Row) => string;
}) {
  return (
    <Section title={title} flush>
      <Table
        label={title}
        rows={[...rows].sort((one, other) => other.requests - one.requests)}
        idOf={(row) => `${row.key_id} ${nameOf(row)}`}
        columns={[
          { title: heading, cell: nameOf },
          { title: "Requests", numeric: true, cell: (row) => count(row.requests) },
          {
            title: "Errors",
            numeric: true,
            cell: (row) => <span title={errorsIn(row)}>{count(row.errors)}</span>,
          },
          { title: "Tokens in", numeric: true, cell: (row) => count(row.input_tokens) },
          { title: "Tokens out", numeric: true, cell: (row) => count(row.output_tokens) },
          { title: "First token, median", numeric: true, cell: (row) => median(row.time_to_first_token) },
          { title: "Answer, median", numeric: true, cell: (row) => median(row.duration) },
        ]}
      />
    </Section>
  );
}
