import { Group, SimpleGrid, Slider, Stack, Switch, Text } from "@mantine/core";
import { IconChartLine, IconZoomQuestion } from "@tabler/icons-react";
import { useQueries, type UseQueryResult } from "@tanstack/react-query";
import { useDeferredValue, useMemo, useState, type ReactNode } from "react";

import type { Got } from "@/api/types";
import { useQueryState } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { Failed, Loading } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";

import { CurveCard, type CurveTask } from "./curves/CurveCard";
import { panelsOf } from "./curves/panels";
import { metricsQuery } from "./curves/reading";
import { useZooms } from "./curves/useZooms";

interface Props {
  tasks: CurveTask[];
  /** At the right of the controls. */
  actions?: ReactNode;
  /** Shown while no task has reported a scalar. */
  empty?: ReactNode;
}

const AT_ONCE = 24;

const answers = (reads: UseQueryResult<Got<"Metrics">>[]) => ({
  series: reads.map(({ data }) => data?.series ?? []),
  loading: reads.some(({ isPending }) => isPending),
  failed: reads.find(({ error, data }) => error && !data),
});

/** Tasks' scalars as a grid of live charts. It keeps `series`, `smooth`, `log`, `zoom` and `wide` in the address. */
export function Curves({ tasks, actions, empty }: Props) {
  const [query, change] = useQueryState();
  const [zooms, setZoom] = useZooms();

  const [dragged, setDragged] = useState<{ to: number; from: number } | null>(null);
  const filter = query.get("series") ?? "";
  const kept = Math.min(Math.max(Number(query.get("smooth")) || 0, 0), 0.99);
  if (dragged && dragged.from !== kept) setDragged(null);
  const weight = dragged?.to ?? kept;
  const smoothing = useDeferredValue(weight);
  const { series, loading, failed } = useQueries({
    queries: tasks.map(({ id }) => metricsQuery(id)),
    combine: answers,
  });
  const panels = useMemo(() => panelsOf(series, filter), [series, filter]);

  if (!series.some((each) => each.length))
    return (
      <Section>
        {failed ? (
          <Failed error={failed.error!} retry={failed.refetch} />
        ) : loading ? (
          <Loading />
        ) : (
          (empty ?? (
            <Empty
              icon={IconChartLine}
              title="No scalars yet"
              about="Curves show here as they are reported."
            />
          ))
        )}
      </Section>
    );
  return (
    <Stack>
      <Group gap="lg">
        <SearchField label="Filter series" w={220} value={filter} onChange={(series) => change({ series })} />
        <Group gap="xs">
          <Text size="sm">Smoothing</Text>
          <Slider
            w={120}
            size="sm"
            thumbLabel="Smoothing"
            label={null}
            max={0.99}
            step={0.01}
            value={weight}
            onChange={(to) => setDragged({ to, from: kept })}
            onChangeEnd={(smooth) => change({ smooth: smooth || null })}
          />
          <Text size="sm" c="dimmed" w={30}>
            {weight || "off"}
          </Text>
        </Group>
        <Switch
          label="Log scale"
          checked={query.has("log")}
          onChange={({ currentTarget }) => change({ log: currentTarget.checked ? 1 : null })}
        />
        <Text size="xs" c="dimmed" ml="auto">
          Drag across a chart to zoom
        </Text>
        {actions}
      </Group>
      {failed && <Failed error={failed.error!} retry={failed.refetch} />}
      {!panels.length && (
        <Section>
          <Empty icon={IconZoomQuestion} title="No series matches" about="Try fewer words in the filter." />
        </Section>
      )}
      <Portion items={panels} size={AT_ONCE}>
        {(shown) => (
          <SimpleGrid type="container" cols={{ base: 1, "760px": 2, "1500px": 3 }}>
            {shown.map((panel) => (
              <CurveCard
                key={panel.name}
                {...{ panel, tasks, smoothing }}
                log={query.has("log")}
                range={zooms.get(panel.name) ?? null}
                onZoom={(range) => setZoom(panel.name, range)}
                wide={panels.length === 1 || query.get("wide") === panel.name}
                onWide={panels.length > 1 ? (wide) => change({ wide: wide ? panel.name : null }) : undefined}
              />
            ))}
          </SimpleGrid>
        )}
      </Portion>
    </Stack>
  );
}
