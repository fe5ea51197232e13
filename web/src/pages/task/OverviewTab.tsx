import { Anchor, Box, Grid, SimpleGrid, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { Link } from "react-router";

import type { Got } from "@/api/types";
import { metricsQuery } from "@/parts/curves/reading";
import { withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { Facts } from "@/ui/Facts";
import { byName, count, figure, moment, shape } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { Section, Stat } from "@/ui/Section";
import { Name, Table } from "@/ui/Table";

import { Attempts } from "./Attempts";
import { Relations } from "./Relations";
import { currentAttempt, hasEnded, type Task } from "./task";

export default function OverviewTab({ task }: { task: Task }) {
  const metrics = useQuery(metricsQuery(task.id));
  const values = Object.entries(metrics.data?.values ?? {});
  const attempt = currentAttempt(task);
  const resources = shape(attempt?.resources ?? task.resources);
  const when = (time: string | null) => time && moment(time);
  return (
    <Stack>
      {values.length > 0 && (
        <Box role="group" aria-label="Summary values">
          <Portion items={values} size={12} step={100}>
            {(shown) => (
              <SimpleGrid cols={{ base: 2, md: Math.min(Math.max(values.length, 4), 6) }}>
                {shown.map(([name, value]) => (
                  <Stat key={name} label={name}>
                    <span title={String(value)}>{figure(value)}</span>
                  </Stat>
                ))}
              </SimpleGrid>
            )}
          </Portion>
        </Box>
      )}
      <Grid>
        <Grid.Col span={{ base: 12, md: 7 }} miw={0}>
          <Stack>
            {task.comment && (
              <Section title="Comment">
                <Text size="sm" style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}>
                  {task.comment}
                </Text>
              </Section>
            )}
            <Section
              title="Latest metrics"
              flush
              actions={
                !!metrics.data?.series.length && (
                  <Anchor component={Link} to={`/tasks/${task.id}/scalars`} fz="sm">
                    See the curves
                  </Anchor>
                )
              }
            >
              <Loaded query={metrics}>{({ series }) => <Latest task={task} series={series} />}</Loaded>
            </Section>
          </Stack>
        </Grid.Col>
        <Grid.Col span={{ base: 12, md: 5 }} miw={0}>
          <Stack>
            <Section title="Details">
              <Facts
                rows={[
                  ["Type", task.type.replace("_", " ")],
                  [
                    "Resources",
                    /\d/.test(resources) &&
                      resources + (task.nodes > 1 ? `, on each of ${task.nodes} nodes` : ""),
                  ],
                  ["Priority", task.priority !== 0 && count(task.priority)],
                  ["Created", when(task.created_at)],
                  ["Enqueued", when(task.enqueued_at)],
                  ["Started", when(task.started_at)],
                  ["Ended", when(task.ended_at)],
                ]}
              />
            </Section>
            <Relations task={task} />
          </Stack>
        </Grid.Col>
      </Grid>
      {task.attempts.length > 0 && <Attempts task={task} resumed={metrics.data?.resumed ?? []} />}
    </Stack>
  );
}

function Latest({ task, series }: { task: Task; series: Got<"SeriesState">[] }) {
  if (!series.length)
    return (
      <Empty
        title={hasEnded(task) ? "It reported no metrics" : "No metrics yet"}
        about={task.status === "draft" && "This is a draft. Enqueue it to run it."}
      />
    );
  return (
    <Portion
      items={[...series].sort((a, b) => byName(a.title, b.title) || byName(a.series, b.series))}
      size={10}
      step={100}
    >
      {(rows) => (
        <Table
          label="Latest metrics"
          rows={rows}
          idOf={(row) => JSON.stringify([row.title, row.series])}
          columns={[
            {
              title: "Series",
              cell: ({ title, series }) => {
                const name = title === series ? title : `${title} / ${series}`;
                return (
                  <Name to={withQuery(`/tasks/${task.id}/scalars`, { series: name })} width={220}>
                    {name}
                  </Name>
                );
              },
            },
            { title: "Last", numeric: true, cell: ({ last }) => <b>{figure(last)}</b> },
            { title: "Lowest", numeric: true, cell: ({ min }) => figure(min) },
            { title: "Highest", numeric: true, cell: ({ max }) => figure(max) },
            { title: "Step", numeric: true, cell: ({ step }) => count(step) },
          ]}
        />
      )}
    </Portion>
  );
}
