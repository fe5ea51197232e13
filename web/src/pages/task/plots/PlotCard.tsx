import { ActionIcon, Group, NativeSelect, Stack, Text, Tooltip } from "@mantine/core";
import { useIntersection } from "@mantine/hooks";
import {
  IconArrowsDiagonal,
  IconArrowsDiagonalMinimize2,
  IconChevronLeft,
  IconChevronRight,
  IconDownload,
  type Icon,
} from "@tabler/icons-react";
import { useState } from "react";

import { request } from "@/api/client";
import { download, save } from "@/api/downloads";
import type { Got } from "@/api/types";
import { useAction } from "@/ui/actions";
import { useQueryState } from "@/ui/address";
import { count } from "@/ui/format";
import { Section } from "@/ui/Section";

import { Content, type Source } from "../content/Content";
import { formOf } from "../content/formats";
import { csvOf, tableIn } from "../content/tables";
import { fileName } from "../task";

type Plot = Got<"Plot">;

export interface Series {
  key: string;
  name: string;
  /** By rising iteration. */
  plots: Plot[];
}

function sourceOf({ task_id, id, kind, format, size }: Plot): Source {
  const extension = format.toLowerCase();
  const drawn = kind === "table" ? "table" : kind === "figure" ? "plotly" : undefined;
  const form = (extension === "json" && drawn) || formOf(extension);
  return { path: `/api/v1/tasks/${task_id}/plots/${id}/content`, size, extension, form };
}

async function savePlot(plot: Plot) {
  const { path, form, extension } = sourceOf(plot);
  const name = fileName(plot.title, plot.series, plot.iteration);
  const table = form === "table" && tableIn(await (await request(path)).text());
  if (table) save(new Blob([csvOf(table)], { type: "text/csv" }), `${name}.csv`);
  else await download(path, `${name}.${extension}`);
}

/** It shows the latest iteration, and keeps up with new ones, until another is chosen. */
export function PlotCard({ series: { key, name, plots } }: { series: Series }) {
  const [query, change] = useQueryState();
  const { ref, entry } = useIntersection({ rootMargin: "200px" });
  const [seen, setSeen] = useState(false);
  if (entry?.isIntersecting && !seen) setSeen(true);

  const chosen = query.getAll("iteration");
  const textOf = (plot: Plot) => `${plot.iteration}_${key}`;
  const found = plots.findIndex((plot) => chosen.includes(textOf(plot)));
  const at = found < 0 ? plots.length - 1 : found;
  const plot = plots[at]!;
  const choose = (to: number) => {
    const others = chosen.filter((each) => each.slice(each.indexOf("_") + 1) !== key);
    change({ iteration: to < plots.length - 1 ? [...others, textOf(plots[Math.max(to, 0)]!)] : others });
  };
  const wide = query.get("wide") === key;
  const saving = useAction(savePlot);
  const button = (label: string, Picture: Icon, onClick: () => void, disabled = false) => (
    <Tooltip label={label}>
      <ActionIcon
        variant="subtle"
        color="gray"
        size={24}
        aria-label={label}
        aria-disabled={disabled}
        opacity={disabled ? 0.35 : 1}
        onClick={onClick}
      >
        <Picture size={15} />
      </ActionIcon>
    </Tooltip>
  );
  return (
    <div
      ref={ref}
      role="group"
      aria-label={name}
      style={{ display: "grid", gridColumn: wide ? "1 / -1" : undefined, minWidth: 0 }}
    >
      <Section
        title={name}
        actions={
          <>
            {button("Download", IconDownload, () => saving.mutate(plot))}
            {button(
              wide ? "Shrink" : "Enlarge",
              wide ? IconArrowsDiagonalMinimize2 : IconArrowsDiagonal,
              () => change({ wide: wide ? null : key }),
            )}
          </>
        }
      >
        <Stack gap="xs" mt={-10}>
          <Group gap={4} mih={30}>
            <Text size="xs" c="dimmed">
              Iteration {plots.length === 1 && count(plot.iteration)}
            </Text>
            {plots.length > 1 && (
              <>
                {button("Previous iteration", IconChevronLeft, () => choose(at - 1), at === 0)}
                <NativeSelect
                  aria-label="Iteration"
                  size="xs"
                  value={at}
                  data={plots.map(({ iteration }, place) => ({
                    value: String(place),
                    label: count(iteration),
                  }))}
                  onChange={(event) => choose(Number(event.currentTarget.value))}
                />
                {button("Next iteration", IconChevronRight, () => choose(at + 1), at === plots.length - 1)}
              </>
            )}
            {plot.attempt > 1 && (
              <Text size="xs" c="dimmed" ml="auto">
                Attempt {plot.attempt}
              </Text>
            )}
          </Group>
          {seen ? (
            <Content source={sourceOf(plot)} label={name} height={wide ? 600 : 320} />
          ) : (
            <div style={{ height: 320 }} />
          )}
        </Stack>
      </Section>
    </div>
  );
}
