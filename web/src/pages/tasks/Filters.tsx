import { Button, Chip, Group, Pill, Popover, Select, Stack, TagsInput, Text } from "@mantine/core";
import { IconFilter } from "@tabler/icons-react";
import type { ReactNode } from "react";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import { clean } from "@/parts/pasted";
import { STATUSES, type Counts } from "@/parts/counts";
import { useQueues } from "@/parts/queues";
import { TASK_TYPES } from "@/parts/taskTypes";
import { count } from "@/ui/format";
import { SearchField } from "@/ui/SearchField";

import { ConditionField } from "./ConditionField";
import type { InUse, Row } from "./columns";
import { activeFilters, NO_FILTERS, type View } from "./view";

const INSIDE = { comboboxProps: { withinPortal: false } };

interface Props {
  view: View;
  counts: Counts | undefined;
  inUse: InUse[] | undefined;
  /** Their users and tags are offered. */
  rows: Row[];
  /** Called when the columns in use are about to be needed. */
  onInterest: () => void;
  children: ReactNode;
}

export function Filters({ view, counts, inUse, rows, onInterest, children }: Props) {
  const { filters, refine } = view;
  const active = activeFilters(view);
  const pills = active.filter(({ name }) => name !== "status" && name !== "name");
  const narrowed = active.some(({ name }) => name !== "status");
  return (
    <Stack gap="xs">
      <Group gap="xs" align="flex-start" wrap="nowrap">
        <SearchField
          label="Search by name"
          maxLength={256}
          value={filters.name ?? ""}
          onChange={(name) => refine({ name })}
        />
        <ConditionField
          inUse={inUse}
          onFocus={onInterest}
          onAdd={(where) => refine({ where: [...filters.where, where] })}
        />
        <Popover position="bottom-end" shadow="md" width={300} trapFocus returnFocus>
          <Popover.Target>
            <Button
              variant="default"
              flex="none"
              ml="auto"
              leftSection={<IconFilter size={16} aria-hidden />}
            >
              Filters
            </Button>
          </Popover.Target>
          <Popover.Dropdown>
            <MoreFilters view={view} rows={rows} />
          </Popover.Dropdown>
        </Popover>
        {children}
      </Group>
      <Group gap={6}>
        <Group gap={6} role="group" aria-label="Status">
          <Chip.Group multiple value={filters.status} onChange={(status) => refine({ status })}>
            {STATUSES.map((status) => (
              <Chip
                key={status}
                value={status}
                size="xs"
                variant={filters.status.includes(status) ? "light" : "outline"}
              >
                {status}
                {counts && !narrowed && (
                  <Text span inherit c="dimmed" ml={6} aria-hidden>
                    {count(counts[status])}
                  </Text>
                )}
              </Chip>
            ))}
          </Chip.Group>
        </Group>
        {pills.map(({ name, value }) => {
          const words = name === "where" ? value : `${name}: ${value}`;
          const others = active.filter((each) => each.name === name && each.value !== value);
          return (
            <Pill
              key={words}
              withRemoveButton
              maw={360}
              title={words}
              bg="color-mix(in srgb, var(--accent) 12%, var(--surface))"
              c="var(--accent)"
              removeButtonProps={{ "aria-label": `Remove ${words}`, "aria-hidden": false, tabIndex: 0 }}
              onRemove={() => refine({ [name]: others.map((each) => each.value) })}
            >
              {words}
            </Pill>
          );
        })}
        {active.length > 0 && (
          <Button variant="subtle" size="compact-xs" onClick={() => refine(NO_FILTERS)}>
            Clear filters
          </Button>
        )}
      </Group>
    </Stack>
  );
}

function MoreFilters({ view: { filters, refine }, rows }: { view: View; rows: Row[] }) {
  const queues = useQueues().data?.map(({ name }) => name) ?? [];
  const members = useLive({
    key: ["member names"],
    on: { access: true },
    read: async (signal) =>
      (await answer(api.GET("/api/v1/members", { signal }))).items.map(({ user }) => user),
  }).data;
  const names = (...every: (string | null | undefined)[]) =>
    [...new Set(every.flatMap((name) => name || []))].sort();
  const any = {
    ...INSIDE,
    placeholder: "Any",
    clearable: true,
    searchable: true,
    openOnFocus: false,
    limit: 100,
  };
  return (
    <Stack gap="xs">
      <Select
        label="Queue"
        {...any}
        data={names(...queues, ...rows.map(({ queue }) => queue), filters.queue)}
        value={filters.queue ?? null}
        onChange={(queue) => refine({ queue })}
      />
      <Select
        label="User"
        {...any}
        data={names(...(members ?? []), ...rows.map(({ user }) => user), filters.user)}
        value={filters.user ?? null}
        onChange={(user) => refine({ user })}
      />
      <Select
        label="Type"
        {...any}
        data={TASK_TYPES}
        value={filters.type ?? null}
        onChange={(type) => refine({ type })}
      />
      <TagsInput
        label="Tags"
        description="A task must have them all."
        {...INSIDE}
        data={names(...rows.flatMap(({ tags }) => tags))}
        value={filters.tag}
        onChange={(tags) => refine({ tag: tags.map(clean) })}
      />
    </Stack>
  );
}
