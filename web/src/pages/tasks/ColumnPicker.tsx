import { Button, Checkbox, Chip, Group, Popover, ScrollArea, Stack, Text } from "@mantine/core";
import { IconColumns3 } from "@tabler/icons-react";
import { useState, type ReactNode } from "react";

import { count } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { SearchField } from "@/ui/SearchField";

import { FIELDS, readColumn, sortedBy, written } from "./columns";
import type { useColumnsInUse, View } from "./view";

const MOST_LISTED = 60;
const FIGURES = { metric: "last", min: "lowest", max: "highest" };

interface Props {
  view: View;
  shown: string[];
  inUse: ReturnType<typeof useColumnsInUse>;
  onOpen: () => void;
}

export function ColumnPicker({ view, shown, inUse, onOpen }: Props) {
  const [search, setSearch] = useState("");
  const fits = (name: string) => name.toLowerCase().includes(search.trim().toLowerCase());
  const inConditions = view.filters.where.map((each) => readColumn(each).column);
  const toggle = (column: string) => ({
    checked: shown.includes(column),
    disabled: inConditions.includes(column),
    onChange: () => {
      if (!shown.includes(column)) {
        const before = readColumn(column).kind
          ? shown.findLastIndex((each) => each === "status" || readColumn(each).kind) + 1
          : shown.length;
        return view.change({ column: shown.toSpliced(before, 0, column) });
      }
      const sort = view.sort.filter((each) => sortedBy(each) !== column);
      const apply = sort.length < view.sort.length ? view.refine : view.change;
      apply({ column: shown.filter((each) => each !== column), sort });
    },
  });
  return (
    <Popover position="bottom-end" shadow="md" width={440} trapFocus returnFocus onOpen={onOpen}>
      <Popover.Target>
        <Button variant="default" flex="none" leftSection={<IconColumns3 size={16} aria-hidden />}>
          Columns
        </Button>
      </Popover.Target>
      <Popover.Dropdown>
        <Group gap="xs" mb="xs" wrap="nowrap">
          <SearchField label="Find a column" size="xs" flex={1} value={search} onChange={setSearch} />
          <Button
            variant="default"
            size="xs"
            disabled={!view.picked.length}
            onClick={() => view.change({ column: null })}
          >
            Use the usual ones
          </Button>
        </Group>
        <ScrollArea.Autosize mah="min(440px, 55vh)" type="auto" offsetScrollbars="present" scrollbars="y">
          <Stack gap="sm" p={3}>
            <Loaded query={inUse}>
              {(columns) => {
                const names = (kind: string) =>
                  columns.filter((each) => each.kind === kind && fits(each.name)).map(({ name }) => name);
                return (
                  <>
                    <Part title="Metrics" names={names("metric")}>
                      {(name) => (
                        <Group gap={4} wrap="nowrap">
                          <Text size="sm" flex={1} style={{ overflowWrap: "anywhere" }}>
                            {name}
                          </Text>
                          {Object.entries(FIGURES).map(([kind, word]) => (
                            <Chip
                              key={kind}
                              size="xs"
                              variant="light"
                              aria-label={`${word} ${name}`}
                              {...toggle(written(kind, name))}
                            >
                              {word}
                            </Chip>
                          ))}
                        </Group>
                      )}
                    </Part>
                    <Part title="Parameters" names={names("param")}>
                      {(name) => (
                        <Checkbox size="xs" label={name} styles={LABEL} {...toggle(written("param", name))} />
                      )}
                    </Part>
                  </>
                );
              }}
            </Loaded>
            <Part title="About the task" names={[...OPTIONAL.keys()].filter(fits)}>
              {(label) => (
                <Checkbox size="xs" label={label} styles={LABEL} {...toggle(OPTIONAL.get(label)!)} />
              )}
            </Part>
          </Stack>
        </ScrollArea.Autosize>
      </Popover.Dropdown>
    </Popover>
  );
}

const LABEL = { label: { fontSize: "var(--mantine-font-size-sm)", overflowWrap: "anywhere" } } as const;
const OPTIONAL = new Map(
  Object.entries(FIELDS).flatMap(([field, label]) =>
    ["name", "status"].includes(field) ? [] : [[label, field]],
  ),
);

function Part({
  title,
  names,
  children,
}: {
  title: string;
  names: string[];
  children: (name: string) => ReactNode;
}) {
  if (!names.length) return null;
  return (
    <Stack gap={8} role="group" aria-label={title}>
      <Text size="xs" c="dimmed" fw={600}>
        {title}
      </Text>
      {names.slice(0, MOST_LISTED).map((name) => (
        <div key={name}>{children(name)}</div>
      ))}
      {names.length > MOST_LISTED && (
        <Text size="xs" c="dimmed">
          Search to find the other {count(names.length - MOST_LISTED)}.
        </Text>
      )}
    </Stack>
  );
}
