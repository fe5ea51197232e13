import { ActionIcon, Box, Button, Text } from "@mantine/core";
import { useElementSize } from "@mantine/hooks";
import { IconCode, IconMinus, IconPlayerPlay, IconPlugConnected, IconPlus } from "@tabler/icons-react";
import { useEffect, useMemo, useRef, useState, type KeyboardEvent } from "react";

import type { Got } from "@/api/types";
import { Tally } from "@/parts/runs/Tally";
import { count, plural } from "@/ui/format";
import { Notice } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Status, toneOf } from "@/ui/Status";
import { Elapsed } from "@/ui/Time";

import { BOX, draw, neighbour, type Shape } from "./layout";
import classes from "./pipelines.module.css";

type Step = Got<"Step">;

const MOST_STEPS = 1000;
const MOST_ARROWS = 5000;
const ICONS = { task: IconPlayerPlay, function: IconCode, endpoint: IconPlugConnected };
const MOVES: Record<string, [number, number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

interface Props {
  steps: Step[];
  counts: Record<string, number>;
  selected: string | undefined;
  onSelect: (name: string) => void;
}

export function Graph(props: Props) {
  const arrows = props.steps.reduce((total, { parents }) => total + parents.length, 0);
  if (props.steps.length <= MOST_STEPS && arrows <= MOST_ARROWS) return <Drawn {...props} />;
  return (
    <Notice tone="quiet">
      A graph is drawn for up to {count(MOST_STEPS)} steps and {count(MOST_ARROWS)} arrows. The list has every
      step.
    </Notice>
  );
}

function Drawn({ steps, counts, selected, onSelect }: Props) {
  // Statuses change all the time, and the shape never.
  const shape = JSON.stringify(steps.map(({ name, parents }) => [name, parents]));
  const { width, height, places, arrows } = useMemo(() => draw(JSON.parse(shape) as Shape), [shape]);
  const { ref: measured, width: room } = useElementSize();
  const pane = useRef<HTMLDivElement>(null);
  const [chosenZoom, setZoom] = useState<number | null>(null);
  const zoom = chosenZoom ?? Math.max(0.7, Math.min(1, (room - 20) / width));

  useEffect(() => {
    const [view, place] = [pane.current, places.get(selected ?? "")];
    if (!view || !place) return;
    const into = (from: number, size: number, scrolled: number, seen: number) =>
      Math.min(from * zoom - 16, Math.max(scrolled, (from + size) * zoom + 16 - seen));
    view.scrollTo(
      into(place.x, BOX.width, view.scrollLeft, view.clientWidth),
      into(place.y, BOX.height, view.scrollTop, view.clientHeight),
    );
  }, [selected, places, zoom]);

  const isNear = ({ from, to }: { from: string; to: string }) => from === selected || to === selected;
  const move = (event: KeyboardEvent, from: string) => {
    const way = MOVES[event.key];
    if (!way || event.altKey || event.metaKey) return;
    event.preventDefault();
    const to = neighbour(places, from, ...way);
    if (to === undefined) return;
    onSelect(to);
    const at = steps.findIndex(({ name }) => name === to);
    pane.current?.querySelectorAll("button").item(at).focus({ preventScroll: true });
  };

  return (
    <Section
      flush
      title="Graph"
      about={`${plural(steps.length, "step")}. Choose one to see its detail; the arrow keys move between them.`}
      actions={
        <>
          <Box mr="md" miw={200}>
            <Tally counts={counts} />
          </Box>
          <ActionIcon
            variant="default"
            size={30}
            aria-label="Zoom out"
            onClick={() => setZoom(Math.max(zoom / 1.4, 0.1))}
          >
            <IconMinus size={15} />
          </ActionIcon>
          <ActionIcon
            variant="default"
            size={30}
            aria-label="Zoom in"
            onClick={() => setZoom(Math.min(zoom * 1.4, 1.5))}
          >
            <IconPlus size={15} />
          </ActionIcon>
          <Button variant="default" size="xs" onClick={() => setZoom(null)}>
            Reset zoom
          </Button>
        </>
      }
    >
      <div ref={measured}>
        <div ref={pane} className={classes.pane} role="group" aria-label="Graph of the steps">
          <div className={classes.canvas} style={{ width, height, zoom }}>
            <svg width={width} height={height} aria-hidden>
              {[...arrows]
                .sort((a, b) => Number(isNear(a)) - Number(isNear(b)))
                .map(({ from, to, path }, at) => (
                  <path key={at} d={`${path}m-6,-4l6,4l-6,4`} data-near={isNear({ from, to }) || undefined} />
                ))}
            </svg>
            {steps.map((step, at) => (
              <button
                key={step.name}
                type="button"
                className={classes.step}
                style={{ ...BOX, left: places.get(step.name)?.x, top: places.get(step.name)?.y }}
                data-tone={toneOf(step.status)}
                aria-pressed={step.name === selected}
                tabIndex={(selected ? step.name === selected : at === 0) ? 0 : -1}
                title={[step.name, step.reason].filter(Boolean).join(": ")}
                onClick={() => onSelect(step.name)}
                onKeyDown={(event) => move(event, step.name)}
              >
                <Summary step={step} />
              </button>
            ))}
          </div>
        </div>
      </div>
    </Section>
  );
}

function Summary({ step }: { step: Step }) {
  const Icon = ICONS[step.kind];
  return (
    <>
      <span className={classes.line}>
        <Icon size={14} aria-hidden />
        <b>{step.name}</b>
      </span>{" "}
      <span className={classes.line}>
        <Status status={step.status} />{" "}
        {step.started_at && step.status !== "reused" && <Elapsed from={step.started_at} to={step.ended_at} />}
      </span>{" "}
      <Text component="span" display="block" size="xs" c="dimmed" truncate w="100%" lh={1.3}>
        {step.reason ?? step.failure?.message ?? (step.queue ? `${step.kind} in ${step.queue}` : step.kind)}
      </Text>
    </>
  );
}
