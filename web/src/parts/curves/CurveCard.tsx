import { ActionIcon, Button, Skeleton, Tooltip } from "@mantine/core";
import { useIntersection } from "@mantine/hooks";
import { IconArrowsDiagonal, IconArrowsDiagonalMinimize2, IconDownload } from "@tabler/icons-react";
import { useQueries, type UseQueryResult } from "@tanstack/react-query";
import { useMemo } from "react";

import { download } from "@/api/downloads";
import type { Got } from "@/api/types";
import { Chart } from "@/charts/Chart";
import type { Range } from "@/charts/plotting";
import { useAction } from "@/ui/actions";
import { withQuery } from "@/ui/address";
import { Failed } from "@/ui/Loaded";
import { Section } from "@/ui/Section";

import { boundaries, spliced, type Panel } from "./panels";
import { curvesQuery } from "./reading";

export interface CurveTask {
  id: string;
  /** In the legend, when there are several tasks. */
  name: string;
  /** Its place in the palette. Default: its place among the tasks. */
  color?: number;
}

interface Props {
  panel: Panel;
  tasks: CurveTask[];
  log: boolean;
  smoothing: number;
  range: Range | null;
  onZoom: (range: Range | null) => void;
  wide: boolean;
  onWide?: (wide: boolean) => void;
}

/** A chart that is out of sight is neither read nor drawn. */
export function CurveCard(props: Props) {
  const { panel, tasks, range, onZoom, wide, onWide } = props;
  const { ref, entry } = useIntersection({ rootMargin: "300px" });
  const height = wide ? 420 : 240;
  const csv = useAction(() =>
    download(
      withQuery(`/api/v1/tasks/${tasks[0]!.id}/scalars.csv`, {
        title: panel.title,
        from_step: range?.[0],
        to_step: range?.[1],
      }),
      `${panel.title.slice(0, 200).replace(/\p{Cc}/gu, " ")}.csv`,
    ),
  );
  const buttons = [
    tasks.length === 1 && { label: `Download ${panel.name} as CSV`, Icon: IconDownload, act: csv.mutate },
    onWide && {
      label: `${wide ? "Shrink" : "Enlarge"} ${panel.name}`,
      Icon: wide ? IconArrowsDiagonalMinimize2 : IconArrowsDiagonal,
      act: () => onWide(!wide),
    },
  ].filter((button) => !!button);
  return (
    <div ref={ref} style={{ display: "grid", gridColumn: wide ? "1 / -1" : undefined, minWidth: 0 }}>
      <Section
        title={panel.name}
        actions={
          <>
            {range && (
              <Button variant="default" size="compact-xs" onClick={() => onZoom(null)}>
                Reset zoom
              </Button>
            )}
            {buttons.map(({ label, Icon, act }, at) => (
              <Tooltip key={at} label={label}>
                <ActionIcon variant="subtle" color="gray" size={24} aria-label={label} onClick={() => act()}>
                  <Icon size={15} />
                </ActionIcon>
              </Tooltip>
            ))}
          </>
        }
      >
        {entry?.isIntersecting ? (
          <Drawn {...props} height={height} />
        ) : (
          <div style={{ height: height + 28 }} />
        )}
      </Section>
    </div>
  );
}

const answers = (reads: UseQueryResult<Got<"Curve">[]>[]) => ({
  curves: reads.map(({ data }) => data),
  failed: reads.find(({ error, data }) => error && !data),
});

function Drawn({ panel, tasks, log, smoothing, range, onZoom, height }: Props & { height: number }) {
  const { name, title, members } = panel;
  const sources = useMemo(() => [...new Map(members.map((each) => [each.task, each.samples]))], [members]);
  const read = (range?: Range) =>
    sources.map(([task, samples]) => curvesQuery(tasks[task]!.id, { title, samples, range }));
  const thinned = members.some(({ state, samples }) => state.points > samples);
  const whole = useQueries({ queries: read(), combine: answers });
  const detail = useQueries({ queries: range && thinned ? read(range) : [], combine: answers });

  const lines = useMemo(
    () =>
      members.flatMap(({ task, state: { series } }) => {
        const source = sources.findIndex(([each]) => each === task);
        const [coarse, fine] = [whole.curves, detail.curves].map((curves) =>
          curves[source]?.find((curve) => curve.series === series),
        );
        const { name: label, color = task } = tasks[task]!;
        return coarse
          ? { ...spliced(coarse, fine), ...(tasks.length > 1 ? { label, color } : { label: series }) }
          : [];
      }),
    [members, sources, tasks, whole.curves, detail.curves],
  );
  const markers = sources
    .flatMap(([task]) =>
      boundaries(
        members.filter((each) => each.task === task).map(({ state }) => state),
        tasks.length > 1 ? `${tasks[task]!.name.slice(0, 24)}: ` : "",
      ),
    )
    .sort((a, b) => a.x - b.x);

  const failed = whole.failed ?? detail.failed;
  if (failed) return <Failed error={failed.error!} retry={failed.refetch} />;
  if (!lines.length) return <Skeleton h={height + 28} role="status" aria-label="Loading" />;
  return <Chart label={name} {...{ lines, markers, log, smoothing, range, onZoom, height }} />;
}
