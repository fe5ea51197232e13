import { Group, Switch, Text } from "@mantine/core";
import { type CSSProperties, type ReactNode } from "react";

import { colorAt, usePalette } from "@/charts/palette";
import { useQueryState } from "@/ui/address";
import { count, NONE, plural } from "@/ui/format";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";
import { Table } from "@/ui/Table";

import classes from "./compare.module.css";
import { differs, type Aspect } from "./differences";

export interface Side {
  id: string;
  name: string;
}

const AT_FIRST = 20;
const LONGEST_LINE = 200;

/** In the colour of that task's curves. */
export const Dot = ({ at }: { at: number }) => (
  <span className={classes.dot} style={{ background: colorAt(usePalette(), at) }} aria-hidden />
);

interface Props<Value> {
  label: string;
  sides: Side[];
  aspects: Aspect<Value>[];
  cell: (value: Value, aspect: Aspect<Value>) => ReactNode;
}

/** A column for each task. */
export function Sides<Value>({ label, sides, aspects, cell }: Props<Value>) {
  const columns = sides.map(({ name }, at) => ({
    title: name,
    head: (
      <Group gap={6} wrap="nowrap">
        <Dot at={at} />
        <Text span inherit truncate title={name}>
          {name}
        </Text>
      </Group>
    ),
    cell: (aspect: Aspect<Value>) =>
      aspect.values[at] === undefined ? NONE : cell(aspect.values[at], aspect),
  }));
  return (
    <div className={classes.sides} style={{ "--tasks": sides.length } as CSSProperties}>
      <Portion items={aspects} size={AT_FIRST} step={200}>
        {(shown) => (
          <Table
            label={label}
            rows={shown}
            idOf={({ name }) => name}
            columns={[{ title: "Name", head: null, width: 200, cell: ({ name }) => name }, ...columns]}
          />
        )}
      </Portion>
    </div>
  );
}

interface DifferencesProps {
  /** Stands for it in the address. */
  name: string;
  title: string;
  sides: Side[];
  aspects: Aspect[];
}

/** The rows that differ, or on request every one. What departs from the first task's is marked. */
export function Differences({ name, title, sides, aspects }: DifferencesProps) {
  const [query, change] = useQueryState();
  const whole = query.getAll("all");
  const all = whole.includes(name);
  const differing = aspects.filter(differs);
  const shown = all ? aspects : differing;
  const same = aspects.length - differing.length;
  const tally = differing.length ? plural(differing.length, "differs", "differ") : "No differences";
  return (
    <Section
      title={title}
      about={aspects.length ? `${tally}${same ? `, ${count(same)} the same` : ""}` : "None recorded"}
      flush={shown.length > 0}
      actions={
        same > 0 && (
          <Switch
            label="Show all"
            aria-label={`Show all ${title.toLowerCase()}`}
            checked={all}
            onChange={() => change({ all: all ? whole.filter((each) => each !== name) : [...whole, name] })}
          />
        )
      }
    >
      {shown.length > 0 && (
        <Sides
          label={title}
          sides={sides}
          aspects={shown}
          cell={(value, { values }) => <Value text={value} marked={value !== values[0]} />}
        />
      )}
    </Section>
  );
}

function Value({ text, marked }: { text: string; marked: boolean }) {
  const long = text.length > LONGEST_LINE || text.includes("\n");
  if (!long) return <span className={marked ? classes.changed : undefined}>{text || '""'}</span>;
  return (
    <pre className={classes.long} tabIndex={0}>
      {text}
    </pre>
  );
}
