import { Button, Group, MultiSelect, Select, SimpleGrid, TextInput } from "@mantine/core";
import { IconClockHour4, IconDownload } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { save } from "@/api/downloads";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { Chart } from "@/charts/Chart";
import { sum } from "@/parts/quotas";
import { useQueryState } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { NONE, shape } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { Section, Stat } from "@/ui/Section";
import { Table } from "@/ui/Table";

import { Meter } from "./Meter";
import { keysOf, usageCsv } from "./usageCsv";

type Report = Got<"Usage">;
type Dimension = Report["by"][number];

const DIMENSIONS: Record<Dimension, string> = {
  team: "Team",
  user: "User",
  project: "Project",
  cluster: "Cluster",
  queue: "Queue",
  gpu_type: "GPU type",
};
const PERIODS = { day: "Day", week: "Week", month: "Month" };
const DAY = 86_400_000;

const dayOf = (time: number) => new Date(time).toISOString().slice(0, 10);
const asDay = (text: string | null) =>
  text && /^\d{4}-\d\d-\d\d$/.test(text) && Date.parse(text) ? text : "";
const optionsOf = (labels: Record<string, string>) =>
  Object.entries(labels).map(([value, label]) => ({ value, label }));

/** Each with its first and last day, in UTC. With no last day it runs until now. */
function presets(): Record<string, [from: string, to: string]> {
  const now = new Date();
  const [year, month] = [now.getUTCFullYear(), now.getUTCMonth()];
  return {
    "This month": ["", ""],
    "Last month": [dayOf(Date.UTC(year, month - 1)), dayOf(Date.UTC(year, month) - DAY)],
    "Last 7 days": [dayOf(now.getTime() - 6 * DAY), ""],
    "Last 30 days": [dayOf(now.getTime() - 29 * DAY), ""],
    "This year": [dayOf(Date.UTC(year, 0)), ""],
  };
}

export function Usage() {
  const me = useMe();
  const [query, change] = useQueryState();
  const asked = query.getAll("by").filter((each): each is Dimension => Object.hasOwn(DIMENSIONS, each));
  const by: Dimension[] = asked.length ? asked : [me.operator ? "team" : "user"];
  const period = (["day", "week", "month"] as const).find((each) => each === query.get("period"));
  const [from, to] = [asDay(query.get("from")), asDay(query.get("to"))];
  const since = from ? `${from}T00:00:00Z` : undefined;
  const until = to ? new Date(Date.parse(to) + DAY).toISOString() : undefined;
  const report = useLive({
    key: ["usage", by, period, since, until],
    on: { usage: true },
    keep: true,
    read: (signal) =>
      answer(api.GET("/api/v1/usage", { params: { query: { by, period, since, until } }, signal })),
  });
  const times = presets();
  const shownDays = report.data ? daysOf(report.data) : [];
  const exported = report.isPlaceholderData || report.isError ? undefined : report.data;
  return (
    <>
      <Group align="flex-end" gap="xs">
        <MultiSelect
          label="Group by"
          data={optionsOf(DIMENSIONS)}
          value={by}
          onChange={(chosen) => change({ by: chosen })}
          miw={200}
        />
        <Select
          label="Split by"
          data={optionsOf({ "": "Nothing", ...PERIODS })}
          value={period ?? ""}
          onChange={(chosen) => change({ period: chosen })}
          allowDeselect={false}
          w={116}
        />
        <Select
          label="Time"
          placeholder="These days"
          data={Object.keys(times)}
          value={Object.keys(times).find((name) => times[name]?.join() === [from, to].join()) ?? null}
          onChange={(name) => name && change({ from: times[name]?.[0], to: times[name]?.[1] })}
          allowDeselect={false}
          w={140}
        />
        <DayField
          label="First day (UTC)"
          day={from || shownDays[0] || ""}
          onChange={(day) => change({ from: day })}
        />
        <DayField
          label="Last day (UTC)"
          day={to || shownDays[1] || ""}
          onChange={(day) => change({ from: from || shownDays[0], to: day })}
        />
        <Button
          ml="auto"
          variant="default"
          leftSection={<IconDownload size={16} aria-hidden />}
          disabled={!exported}
          onClick={() =>
            exported &&
            save(
              new Blob([usageCsv(exported)], { type: "text/csv" }),
              `usage-${daysOf(exported).join("-to-")}.csv`,
            )
          }
        >
          Export CSV
        </Button>
      </Group>
      <Loaded query={report}>{(found) => <Hours report={found} />}</Loaded>
    </>
  );
}

/** The address follows a moment after the keys, and must not overwrite a day that is half typed. */
function DayField({ label, day, onChange }: { label: string; day: string; onChange: (day: string) => void }) {
  const [typed, setTyped] = useState<string | null>(null);
  return (
    <TextInput
      type="date"
      label={label}
      max="9998-12-31"
      value={typed ?? day}
      onChange={({ currentTarget: { value } }) => {
        setTyped(value);
        if (!value || value >= "1970") onChange(value);
      }}
      onBlur={() => setTyped(null)}
    />
  );
}

const daysOf = ({ since, until }: Report) => [dayOf(Date.parse(since)), dayOf(Date.parse(until) - 1)];

const HOURS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const hours = (amount: number) => (amount > 0 && amount < 0.005 ? "<0.01" : HOURS.format(amount));

function Hours({ report }: { report: Report }) {
  const total = (name: "gpu_hours" | "cpu_hours" | "gpu" | "cpu" | "memory") =>
    sum(report.rows.map((row) => row[name]));
  const leading = total("gpu_hours") > 0 ? "gpu_hours" : "cpu_hours";
  const whole = total(leading);
  const unit = leading === "gpu_hours" ? "GPU-hours" : "CPU-hours";
  const keys = keysOf(report);
  const rows = [...report.rows].sort(
    (a, b) =>
      (b.period ?? "").localeCompare(a.period ?? "") ||
      b.gpu_hours - a.gpu_hours ||
      b.cpu_hours - a.cpu_hours,
  );
  const margin = ({ day: 0.6, week: 4, month: 18 }[report.period ?? "day"] * DAY) / 1000;
  const byPeriod = new Map<number, number>();
  for (const row of report.rows) {
    const start = Date.parse(`${row.period}T00:00`) / 1000;
    if (row.period) byPeriod.set(start, (byPeriod.get(start) ?? 0) + row[leading]);
  }
  return (
    <>
      <SimpleGrid cols={3}>
        <Stat label="GPU-hours">{hours(total("gpu_hours"))}</Stat>
        <Stat label="CPU-hours">{hours(total("cpu_hours"))}</Stat>
        <Stat label="In use now">{shape({ gpu: total("gpu"), cpu: total("cpu") })}</Stat>
      </SimpleGrid>
      {byPeriod.size > 1 && (
        <Section title={`${unit} by ${report.period}`}>
          <Chart
            label={`${unit} by ${report.period}`}
            lines={[{ label: unit, x: [...byPeriod.keys()], y: [...byPeriod.values()] }]}
            x="time"
            draw="bars"
            range={[Math.min(...byPeriod.keys()) - margin, Math.max(...byPeriod.keys()) + margin]}
            height={180}
            fromZero
          />
        </Section>
      )}
      <Section flush title="Hours" about="What tasks were granted, busy or not. Waiting costs nothing.">
        <Portion items={rows}>
          {(shown) => (
            <Table
              label="Usage"
              rows={shown}
              idOf={(row) => JSON.stringify(keys.map((key) => row[key]))}
              empty={<Empty icon={IconClockHour4} title="Nothing ran in that time" />}
              columns={[
                ...keys.map((key) => ({
                  title: key === "period" ? PERIODS[report.period ?? "day"] : DIMENSIONS[key],
                  cell: (row: Got<"UsageRow">) => row[key] ?? NONE,
                })),
                { title: "In use now", cell: (row) => shape({ ...row, memory: row.memory || null }) },
                { title: "CPU-hours", numeric: true, cell: (row) => hours(row.cpu_hours) },
                { title: "GPU-hours", numeric: true, cell: (row) => hours(row.gpu_hours) },
                {
                  title: `Share of ${unit}`,
                  width: 200,
                  cell: (row) => (
                    <Group gap="xs" wrap="nowrap">
                      <Meter part={row[leading]} whole={whole} />
                      <span style={{ flex: "0 0 4.5ch", textAlign: "right" }}>
                        {Math.round((100 * row[leading]) / (whole || 1))}%
                      </span>
                    </Group>
                  ),
                },
              ]}
            />
          )}
        </Portion>
      </Section>
    </>
  );
}
