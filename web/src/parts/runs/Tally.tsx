import { Stack, Text } from "@mantine/core";

import { count } from "@/ui/format";
import { toneOf } from "@/ui/Status";

const ORDER = [
  "completed",
  "reused",
  "stopped",
  "failed",
  "aborted",
  "skipped",
  "running",
  "pending",
  "queued",
];

/** How many steps or trials have each status. `of` is how many there may be in the end. */
export function Tally({ counts, of = 0 }: { counts: Record<string, number>; of?: number }) {
  const parts = [...new Set([...ORDER, ...Object.keys(counts)])].flatMap((status) =>
    counts[status] ? [{ status, number: counts[status] }] : [],
  );
  const whole = Math.max(
    of,
    parts.reduce((total, { number }) => total + number, 0),
  );
  return (
    <Stack gap={4} miw={150}>
      <div
        aria-hidden
        style={{
          display: "flex",
          gap: 1,
          height: 6,
          borderRadius: 3,
          overflow: "hidden",
          background: "var(--line)",
        }}
      >
        {parts.map(({ status, number }) => (
          <span
            key={status}
            data-tone={toneOf(status)}
            style={{
              minWidth: 3,
              width: `${(100 * number) / whole}%`,
              background: status === "waiting" ? "none" : "var(--tone)",
            }}
          />
        ))}
      </div>
      <Text size="xs" c="dimmed">
        {parts.map(({ status, number }) => `${count(number)} ${status}`).join(", ") || "None yet"}
      </Text>
    </Stack>
  );
}
