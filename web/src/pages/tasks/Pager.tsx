import { Button, Group, Text } from "@mantine/core";
import { useState } from "react";

import type { Got } from "@/api/types";
import { count, plural } from "@/ui/format";

import type { View } from "./view";

interface Props {
  view: View;
  page: Got<"TaskRows">;
  /** The page is still that of the last address. */
  stale: boolean;
}

/** One page at a time, so that a live table costs the same however far the reader goes. */
export function Pager({ view: { cursor, change }, page: { items, next_cursor, total }, stale }: Props) {
  // A cursor leads only onwards, so the way back is remembered.
  const [trail] = useState(() => new Map<string, { from: string | undefined; passed: number | undefined }>());
  const here = cursor ? trail.get(cursor) : { from: undefined, passed: 0 };
  const go = (to: string | undefined) => {
    change({ cursor: to }, { replace: false });
    scrollTo({ top: 0 });
  };
  const onwards = () => {
    if (stale) return;
    trail.set(next_cursor!, {
      from: cursor,
      passed: here?.passed === undefined ? undefined : here.passed + items.length,
    });
    go(next_cursor!);
  };
  if (!cursor && !items.length) return null;
  const paged = Boolean(cursor ?? next_cursor);
  const range =
    here?.passed === undefined || !items.length
      ? plural(items.length, "task")
      : `${count(here.passed + 1)}–${count(here.passed + items.length)}`;
  return (
    <Group justify="space-between" px="md" py="xs" style={{ borderTop: "1px solid var(--line)" }}>
      <Text size="sm" c="dimmed">
        {paged
          ? `${range}${total === null ? (next_cursor ? ", and more follow" : "") : ` of ${count(total)}`}`
          : plural(items.length, "task")}
      </Text>
      {paged && (
        <Group component="nav" aria-label="Pages" gap="xs">
          <Button variant="default" size="xs" disabled={!cursor} onClick={() => go(undefined)}>
            First
          </Button>
          <Button variant="default" size="xs" disabled={!cursor || !here} onClick={() => go(here?.from)}>
            Previous
          </Button>
          <Button variant="default" size="xs" disabled={!next_cursor} onClick={onwards}>
            Next
          </Button>
        </Group>
      )}
    </Group>
  );
}
