import { Badge, Group, Stack, Switch, Text } from "@mantine/core";
import { IconAdjustments, IconZoomQuestion } from "@tabler/icons-react";

import type { Got } from "@/api/types";
import { useQueryState } from "@/ui/address";
import { Copy, Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { byName } from "@/ui/format";
import { Prose } from "@/ui/Notice";
import { Portion } from "@/ui/Portion";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";
import { Table } from "@/ui/Table";

import type { Task } from "./task";

type Row = Got<"Parameter"> & { name: string };

const LONG_VALUE = 200;

export default function ParametersTab({ task }: { task: Task }) {
  const [query, change] = useQueryState();
  const filter = query.get("filter") ?? "";
  const onlyEdited = query.has("edited");
  const matches = (text: string) => text.toLowerCase().includes(filter.toLowerCase());
  const all = Object.entries(task.parameters).map(([section, parameters]) => ({
    section,
    rows: Object.entries(parameters)
      .map(([name, parameter]) => ({ ...parameter, name }))
      .sort((a, b) => byName(a.name, b.name)),
  }));
  const sections = all
    .map(({ section, rows }) => ({
      section,
      rows: rows.filter(
        (row) => (row.edited || !onlyEdited) && matches(`${section}/${row.name} ${row.value}`),
      ),
    }))
    .filter(({ rows }) => rows.length);
  const objects = Object.entries(task.configuration);
  const shownObjects = objects.filter(([name, { value }]) => !onlyEdited && matches(`${name} ${value}`));

  if (!objects.length && !all.some(({ rows }) => rows.length))
    return (
      <Section>
        <Empty
          icon={IconAdjustments}
          title="No parameters"
          about={
            <Prose text="A script's argparse, Click and Typer options are recorded when it runs, as is what it gives to `task.connect`." />
          }
        />
      </Section>
    );
  return (
    <Stack>
      <Group gap="lg">
        <SearchField label="Filter parameters" value={filter} onChange={(filter) => change({ filter })} />
        <Switch
          label="Only edited"
          checked={onlyEdited}
          onChange={({ currentTarget }) => change({ edited: currentTarget.checked ? 1 : null })}
        />
        <Text size="sm" c="dimmed" ml="auto">
          {task.status === "draft"
            ? "Edit the draft to change them."
            : "To run it with other values, clone it."}
        </Text>
      </Group>
      {sections.map(({ section, rows }) => (
        <Section key={section} title={section} flush>
          <Portion items={rows} size={200}>
            {(shown) => <Parameters section={section} rows={shown} />}
          </Portion>
        </Section>
      ))}
      {shownObjects.map(([name, { value, type, description }]) => (
        <Section
          key={name}
          title={name}
          about={["Configuration", type, description].filter(Boolean).join(" · ")}
        >
          <Snippet text={value} what={name} />
        </Section>
      ))}
      {!sections.length && !shownObjects.length && (
        <Section>
          <Empty icon={IconZoomQuestion} title="No parameter matches" />
        </Section>
      )}
    </Stack>
  );
}

function Parameters({ section, rows }: { section: string; rows: Row[] }) {
  const breaks = { overflowWrap: "anywhere" } as const;
  return (
    <Table
      label={section}
      rows={rows}
      idOf={({ name }) => name}
      columns={[
        {
          title: "Name",
          width: "26%",
          cell: ({ name }) => (
            <Text inherit fw={520} style={breaks}>
              {name}
            </Text>
          ),
        },
        { title: "Value", width: "32%", cell: (row) => <Value {...row} /> },
        {
          title: "Type",
          width: "10%",
          cell: ({ type }) => (
            <Text inherit c="dimmed">
              {type}
            </Text>
          ),
        },
        {
          title: "Description",
          cell: ({ description, choices }) => (
            <Text inherit c="dimmed" style={breaks}>
              {description} {choices && `(one of ${choices.join(", ")})`}
            </Text>
          ),
        },
      ]}
    />
  );
}

function Value({ name, value, edited }: Row) {
  return (
    <Group gap="xs" wrap="nowrap">
      <Text
        ff="monospace"
        fz={12.5}
        c={value ? undefined : "dimmed"}
        style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}
      >
        {value === null
          ? "None"
          : value.length > LONG_VALUE
            ? `${value.slice(0, LONG_VALUE)}…`
            : value || "(empty)"}
      </Text>
      {value && value.length > LONG_VALUE && <Copy text={value} what={`the whole of ${name}`} />}
      {edited && <Badge flex="none">edited</Badge>}
    </Group>
  );
}
