import { Group, Select, Stack, Text } from "@mantine/core";
import { useEffect, type ReactNode } from "react";

import type { Got } from "@/api/types";
import { duration, NONE, plural, sentence, shape } from "@/ui/format";
import { Status } from "@/ui/Status";

import { describeRoom, shapeOf, useQueues, usualQueue, type Queue } from "./queues";

interface Props {
  value: string | null;
  /** With no value, it is called with the team's only queue, or with `local`. */
  onChange: (queue: string) => void;
  /** Give both to let the user confine the work to one of the queue's clusters. */
  cluster?: string | null;
  onClusterChange?: (cluster: string | null) => void;
  label?: string;
  error?: ReactNode;
}

/** The queues granted to the team, each with its shape, clusters and free room. */
export function QueuePicker({ value, onChange, cluster, onClusterChange, label = "Queue", error }: Props) {
  const { data: queues, error: unread } = useQueues();
  const named = (name: string | null) => queues?.find((queue) => queue.name === name);
  const chosen = named(value);
  const usual = value ? undefined : usualQueue(queues ?? [])?.name;
  useEffect(() => {
    if (usual) onChange(usual);
  }, [usual, onChange]);

  const trouble = queues
    ? (!queues.length && "Your team has no queues. The platform team grants them.") ||
      (value && !chosen && `The queue "${value}" is not granted to your team.`)
    : unread && sentence(unread.message);
  const room = (cluster && chosen?.room?.by_cluster[cluster]) || chosen?.room;
  return (
    <Stack gap="xs">
      <Select
        label={label}
        placeholder={queues ? "Choose a queue" : "Loading"}
        data={queues?.map(({ name }) => name) ?? []}
        value={chosen?.name ?? null}
        onChange={(name) => {
          if (!name || name === value) return;
          onChange(name);
          onClusterChange?.(null);
        }}
        allowDeselect={false}
        searchable={(queues?.length ?? 0) > 8}
        maxDropdownHeight={340}
        error={trouble || error}
        renderOption={({ option }) => <Offer queue={named(option.value)!} />}
      />
      {chosen && onClusterChange && chosen.room && Object.keys(chosen.room.by_cluster).length > 1 && (
        <Select
          label="Cluster"
          data={[{ value: "", label: "The first with room" }, ...Object.keys(chosen.room.by_cluster)]}
          value={cluster ?? ""}
          onChange={(name) => onClusterChange(name || null)}
          allowDeselect={false}
          renderOption={({ option }) => (
            <Group justify="space-between" flex={1} wrap="nowrap">
              {option.label}
              <RoomBadge room={chosen.room?.by_cluster[option.value]} />
            </Group>
          )}
        />
      )}
      {chosen && room && <Outlook queue={chosen} room={room} />}
    </Stack>
  );
}

function RoomBadge({ room }: { room: Got<"FreeRoom"> | null | undefined }) {
  if (!room) return null;
  const { words, tone } = describeRoom(room);
  return <Status status={words} tone={tone} />;
}

function Offer({ queue }: { queue: Queue }) {
  return (
    <Stack gap={0} flex={1} miw={0}>
      <Group justify="space-between" wrap="nowrap" gap="xs">
        <Text size="sm" fw={550} truncate>
          {queue.name}
        </Text>
        <RoomBadge room={queue.room} />
      </Group>
      <Text size="xs" c="dimmed">
        {shapeOf(queue)} on {[...new Set(queue.clusters)].join(", ")}
      </Text>
      {queue.description && (
        <Text size="xs" c="dimmed" lineClamp={2}>
          {queue.description}
        </Text>
      )}
    </Stack>
  );
}

function Outlook({ queue, room }: { queue: Queue; room: Got<"FreeRoom"> & { preempts?: boolean } }) {
  const free = shape(room);
  const most = shape(queue.maximum);
  const lines = [
    `A task gets ${shapeOf(queue)}${queue.time_limit ? ` for up to ${duration(queue.time_limit)}` : ""} by default.`,
    most !== NONE && `It may ask for at most ${most}.`,
    room.preempts
      ? "Your team's guarantee would take room back from others."
      : room.reason && sentence(room.reason),
    queue.queued > 0 && `Your team has ${plural(queue.queued, "task")} waiting here.`,
  ];
  return (
    <Stack gap={4}>
      <Group gap="xs">
        <RoomBadge room={room} />
        {free !== NONE && <Text size="xs">{free} free</Text>}
      </Group>
      <Text size="xs" c="dimmed">
        {lines.filter(Boolean).join(" ")}
      </Text>
    </Stack>
  );
}
