import { Button, Group, SimpleGrid, Stack, Text } from "@mantine/core";
import { IconCpu, IconDownload } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";

import { download } from "@/api/downloads";
import { Chart } from "@/charts/Chart";
import { boundaries } from "@/parts/curves/panels";
import { curvesQuery } from "@/parts/curves/reading";
import { useZooms } from "@/parts/curves/useZooms";
import { useAction } from "@/ui/actions";
import { Empty } from "@/ui/Empty";
import { shape } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Section } from "@/ui/Section";

import { measuresOf, sourceOf } from "./machine";
import { fileName, hasEnded, type Task } from "./task";

export default function MachineTab({ task }: { task: Task }) {
  const [zooms, setZoom] = useZooms();
  const range = zooms.get("time") ?? null;
  const attempt = task.attempts.at(-1);
  const wanted = { machine: true, samples: (attempt?.nodes ?? 1) > 4 ? 100 : 600 };
  // Samples raise no hint of a change.
  const live = { refetchInterval: task.status === "running" ? 5000 : 60_000 };
  const whole = useQuery({ ...curvesQuery(task.id, wanted), ...live });
  const detail = useQuery({ ...curvesQuery(task.id, { ...wanted, range }), ...live, enabled: !!range });
  const csv = useAction(() =>
    download(`/api/v1/tasks/${task.id}/scalars.csv?machine=true`, fileName(task.name, "machine") + ".csv"),
  );
  if (!whole.data?.length)
    return (
      <Section>
        <Loaded query={whole}>
          {() => (
            <Empty
              icon={IconCpu}
              title={hasEnded(task) ? "No samples were taken" : "No samples yet"}
              about="CPU, memory and GPUs are sampled about two seconds after the command starts, and then every ten."
            />
          )}
        </Loaded>
      </Section>
    );
  const granted =
    attempt?.cluster &&
    `It was given ${shape(attempt.resources)}${attempt.nodes > 1 ? " on each node" : ""}. `;
  return (
    <Stack>
      <Group gap="xs">
        <Text size="sm" c="dimmed" mr="auto">
          {granted}Drag across a chart to zoom them all.
        </Text>
        {range && (
          <Button variant="default" onClick={() => setZoom("time", null)}>
            Reset zoom
          </Button>
        )}
        <Button
          variant="default"
          leftSection={<IconDownload size={16} aria-hidden />}
          onClick={() => csv.mutate()}
        >
          Download CSV
        </Button>
      </Group>
      <SimpleGrid cols={{ base: 1, md: 2 }}>
        {measuresOf(whole.data, detail.data).map(({ name, about, format, curves }) => (
          <Section key={name} title={name} about={about}>
            <Chart
              label={name}
              x="time"
              fromZero
              format={format}
              range={range}
              onZoom={(range) => setZoom("time", range)}
              markers={boundaries(curves)}
              lines={curves.map((curve) => ({
                label: sourceOf(curve),
                filled: curves.length === 1,
                x: curve.steps,
                y: curve.values,
              }))}
            />
          </Section>
        ))}
      </SimpleGrid>
    </Stack>
  );
}
