import { Group, NativeSelect, SimpleGrid, Stack, Text } from "@mantine/core";
import { IconPhoto, IconZoomQuestion } from "@tabler/icons-react";
import { useEffect, useMemo } from "react";

import { answer, api } from "@/api/client";
import { useLivePages } from "@/api/queries";
import type { Got } from "@/api/types";
import { useQueryState } from "@/ui/address";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { byName, count } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";

import { hasEnded, type Task } from "../task";
import { PlotCard, type Series } from "./PlotCard";

const KINDS = { figure: "Figures", table: "Tables", image: "Images", text: "Texts", media: "Media" };
const LISTED_UNASKED = 2000;

const EXAMPLE = `log = Task.init().get_logger()
log.report_table("eval", "by language", iteration=200, table_plot=frame)
log.report_matplotlib_figure("eval", "confusion", figure, iteration=200)
log.report_image("samples", "digit", iteration=200, image=pixels)`;

export default function PlotsTab({ task }: { task: Task }) {
  const [query, change] = useQueryState();
  const filter = query.get("filter") ?? "";
  const kind = Object.keys(KINDS).find((each) => each === query.get("kind")) as
    keyof typeof KINDS | undefined;
  const plots = useLivePages({
    key: ["task", task.id, "plots", kind],
    on: { metrics: task.id, task: task.id },
    keep: true,
    read: (cursor, signal) =>
      answer(
        api.GET("/api/v1/tasks/{task_id}/plots", {
          params: {
            path: { task_id: task.id },
            query: { cursor, limit: 500, kind: kind && [kind] },
          },
          signal,
        }),
      ),
  });
  const { data, hasNextPage, isFetching, isError, fetchNextPage } = plots;
  const readOn = hasNextPage && !isFetching && !isError && (data?.length ?? 0) < LISTED_UNASKED;
  useEffect(() => void (readOn && fetchNextPage()), [readOn, fetchNextPage]);
  const all = useMemo(() => seriesOf(data ?? []), [data]);
  const matching = all.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()));

  if (!all.length && (!kind || !data))
    return (
      <Section>
        <Loaded query={plots}>
          {() => (
            <Empty
              icon={IconPhoto}
              title={hasEnded(task) ? "It reported no plots" : "No plots yet"}
              about="Tables, figures, images, text and sound that the script reports show here."
            >
              <Snippet text={EXAMPLE} what="the example" />
            </Empty>
          )}
        </Loaded>
      </Section>
    );
  return (
    <Stack>
      <Group gap="xs">
        <SearchField label="Filter plots" value={filter} onChange={(filter) => change({ filter })} />
        <NativeSelect
          aria-label="Kind"
          value={kind ?? ""}
          data={Object.entries({ "": "All kinds", ...KINDS }).map(([value, label]) => ({ value, label }))}
          onChange={(event) => change({ kind: event.currentTarget.value })}
        />
        {hasNextPage && data!.length >= LISTED_UNASKED && (
          <Group gap={0} ml="auto">
            <Text size="sm" c="dimmed">
              These are the latest {count(data!.length)} plots.
            </Text>
            <More query={plots} />
          </Group>
        )}
      </Group>
      {!matching.length && (
        <Section>
          <Empty icon={IconZoomQuestion} title="No plot matches" />
        </Section>
      )}
      <Portion items={matching} size={40}>
        {(shown) => (
          <SimpleGrid type="container" cols={{ base: 1, "760px": 2, "1500px": 3 }}>
            {shown.map((series) => (
              <PlotCard key={series.key} series={series} />
            ))}
          </SimpleGrid>
        )}
      </Portion>
    </Stack>
  );
}

function seriesOf(plots: Got<"Plot">[]): Series[] {
  const all = new Map<string, Series>();
  for (const plot of [...plots].sort((a, b) => a.iteration - b.iteration)) {
    const name = plot.title === plot.series ? plot.title : `${plot.title} / ${plot.series}`;
    const key = `${plot.kind}_${name}`;
    if (!all.has(key)) all.set(key, { key, name, plots: [] });
    all.get(key)!.plots.push(plot);
  }
  const rank = ({ plots }: Series) => Object.keys(KINDS).indexOf(plots[0]!.kind);
  return [...all.values()].sort((a, b) => rank(a) - rank(b) || byName(a.name, b.name));
}
