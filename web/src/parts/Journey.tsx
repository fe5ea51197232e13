import { ActionIcon, Anchor, Button, Center, Checkbox, Group, Text, VisuallyHidden } from "@mantine/core";
import { IconChevronDown, IconChevronRight, IconExternalLink, IconRoute } from "@tabler/icons-react";
import { useMemo, useState } from "react";
import { Link } from "react-router";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { useQueryState, webAddress } from "@/ui/address";
import { Copy } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { bytes, count, duration, moment, shortId } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { useClock } from "@/ui/Time";

import classes from "./journey.module.css";
import { axisOver, flattened, treeOf, type Axis, type Row } from "./journeyRows";

/** The API gives no more. */
const MOST_SPANS = 5000;
const MOST_SPANS_UNFOLDED = 45;
const ROWS_AT_A_TIME = 200;

const STAGES: Record<string, string> = {
  admission: "Waiting in the queue",
  cluster: "Starting",
  code: "Fetching the code",
  environment: "Building the environment",
  run: "Running",
  finish: "Finishing",
};

const PLACES: Record<string, string> = { cluster: "on", node: "on", queue: "in queue" };

/** The spans that are about a record, each with that record's noun. */
const RECORDS: Record<string, string> = {
  task: "task",
  upload: "model",
  endpoint: "endpoint",
  pipeline: "pipeline",
  sweep: "sweep",
};

/** A task's trace, or that under a pipeline, a sweep or an endpoint. It brings its own `Section`. */
export function Journey({ taskId, traceparent = "" }: { taskId?: string; traceparent?: string }) {
  const [query, change] = useQueryState();
  const toScale = query.get("axis") === "linear";
  const journey = useLive({
    key: ["journey", taskId ?? traceparent],
    on: { task: true, model: true, endpoint: true, pipeline: true, sweep: true },
    // A span reaches the scheduler a moment after the hint of its cause.
    every: 10_000,
    read: (signal) =>
      answer(
        taskId
          ? api.GET("/api/v1/tasks/{task_id}/journey", { params: { path: { task_id: taskId } }, signal })
          : api.GET("/api/v1/journeys/{traceparent}", { params: { path: { traceparent } }, signal }),
      ),
  });
  const elsewhere = webAddress(journey.data?.url);
  return (
    <Section
      flush
      title="Journey"
      about={`Where the time went.${toScale ? "" : " Long stretches are shortened, so that brief stages show too."}`}
      actions={
        <>
          <Checkbox
            label="Draw to scale"
            size="xs"
            checked={toScale}
            onChange={() => change({ axis: toScale ? null : "linear" })}
          />
          {elsewhere && (
            <Button
              component="a"
              href={elsewhere}
              target="_blank"
              rel="noreferrer"
              variant="default"
              size="xs"
              rightSection={<IconExternalLink size={14} aria-hidden />}
            >
              Open in the tracing server
            </Button>
          )}
        </>
      }
    >
      <Loaded query={journey}>{(found) => <Timeline journey={found} toScale={toScale} />}</Loaded>
    </Section>
  );
}

function Timeline({ journey: { spans, trace_id }, toScale }: { journey: Got<"Journey">; toScale: boolean }) {
  const root = useMemo(() => treeOf(spans), [spans]);
  const [chosen, setChosen] = useState<Record<string, boolean>>({});
  const [most, setMost] = useState(ROWS_AT_A_TIME);
  const lasts = spans.some((span) => !span.ended_at);
  const clock = useClock((now) => (lasts ? now : 0));
  if (!root) {
    return <Empty icon={IconRoute} title="No journey yet" about="It begins when the task is enqueued." />;
  }
  const isOpen = (row: Row) =>
    chosen[row.id] ?? (row === root || row.name !== "task" || spans.length <= MOST_SPANS_UNFOLDED);
  const rows = flattened(root, isOpen);
  const shown = rows.slice(0, most);
  // The browser's clock may be behind the server's.
  const now = Math.max(clock, ...shown.map((row) => row.end ?? row.start));
  const axis = axisOver(
    shown.flatMap((row) => [row.start, row.end ?? now]),
    toScale,
  );
  return (
    <>
      <table className={classes.timeline} aria-label="Journey">
        <thead>
          <tr>
            <th scope="col">Stage</th>
            <th scope="col">Took</th>
            <th scope="col">
              <VisuallyHidden>Start</VisuallyHidden>
              <div className={classes.track} aria-hidden>
                {axis.ticks.map(({ place, time }) => (
                  <span key={place} className={classes.tick} style={{ left: percent(place) }}>
                    {place ? `+${duration((time - root.start) / 1000)}` : "Start"}
                  </span>
                ))}
              </div>
            </th>
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr key={row.id}>
              <th scope="row">
                <Stage
                  row={row}
                  open={isOpen(row)}
                  onToggle={() => setChosen({ ...chosen, [row.id]: !isOpen(row) })}
                />
              </th>
              <td>
                {duration(((row.end ?? now) - row.start) / 1000)}
                {row.end === null && <span className={classes.note}> so far</span>}
              </td>
              <td>
                <Bar row={row} axis={axis} now={now} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > most && (
        <Center p="sm">
          <Button variant="default" size="xs" onClick={() => setMost(most + ROWS_AT_A_TIME)}>
            Show more
          </Button>
        </Center>
      )}
      <Group gap={4} px="md" py={6} className={classes.foot}>
        <Text size="xs" c="dimmed" mr="auto">
          Began {moment(root.start)}.
          {spans.length >= MOST_SPANS && ` Only ${count(MOST_SPANS)} of its spans are shown.`}
        </Text>
        <Text size="xs" c="dimmed">
          Trace {trace_id}
        </Text>
        <Copy text={trace_id ?? ""} what="the trace's id" />
      </Group>
    </>
  );
}

const percent = (place: number) => `${place * 100}%`;

function Stage({ row, open, onToggle }: { row: Row; open: boolean; onToggle: () => void }) {
  const { name, attributes } = row;
  const noun = RECORDS[name];
  const id = noun && attributes[`${noun}_id`];
  const record = id && (attributes[noun] ?? shortId(id));
  const label = STAGES[name] ?? `${name[0]?.toUpperCase()}${name.slice(1)}`;
  const title = name === "attempt" ? `${label} ${attributes.attempt}` : label;
  const details = Object.entries(attributes)
    .filter(([key]) => !key.endsWith("_id") && key !== noun && key !== "attempt")
    .map(([key, value]) => (key === "bytes" ? bytes(Number(value)) : `${PLACES[key] ?? key} ${value}`))
    .join(", ");
  const Chevron = open ? IconChevronDown : IconChevronRight;
  return (
    <div className={classes.stage} style={{ marginLeft: Math.min(row.depth, 10) * 14 }}>
      {row.children.length > 0 && (
        <ActionIcon
          className={classes.fold}
          variant="subtle"
          color="gray"
          size={24}
          aria-expanded={open}
          aria-label={`Stages of ${record ?? title}`}
          onClick={onToggle}
        >
          <Chevron size={14} />
        </ActionIcon>
      )}
      <div className={classes.words} title={[title, record, details].filter(Boolean).join(" · ")}>
        {title}{" "}
        {id && (
          <Anchor component={Link} to={`/${noun}s/${id}`} fw={550}>
            {record}
          </Anchor>
        )}{" "}
        <span className={classes.note}>{details}</span>
      </div>
      {row.error && (
        <Text size="xs" c="var(--bad)" lineClamp={2} title={row.error}>
          Ended: {row.error.replace(/^\w+$/, (cause) => cause.replaceAll("_", " "))}
        </Text>
      )}
    </div>
  );
}

function Bar({ row, axis, now }: { row: Row; axis: Axis; now: number }) {
  const [from, to] = [axis.placeOf(row.start), axis.placeOf(row.end ?? now)];
  const waits = row.name === "admission" || row.name === "cluster";
  const serves = row.name === "upload" || row.name === "endpoint";
  const when = `From ${moment(row.start)}${row.end === null ? "" : ` to ${moment(row.end)}`}`;
  return (
    <div className={classes.track} title={when}>
      {axis.ticks.map(({ place }) => (
        <span key={place} className={classes.rule} style={{ left: percent(place) }} />
      ))}
      <span
        className={classes.bar}
        role="img"
        aria-label={when}
        data-tone={
          row.error ? "bad" : waits ? "wait" : serves ? "good" : row.name in STAGES ? "busy" : "quiet"
        }
        data-lasts={row.end === null || undefined}
        data-holds={!(row.name in STAGES || serves) || undefined}
        style={{ left: percent(from), width: percent(to - from) }}
      />
    </div>
  );
}
