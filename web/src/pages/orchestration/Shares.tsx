import { Group, Text } from "@mantine/core";

import { amountOf, kindName } from "@/parts/quotas";

import classes from "./orchestration.module.css";
import type { Share } from "./sharing";

const reach = ({ used, guaranteed = 0, limit = 0 }: Share) => Math.max(used, guaranteed, limit);

/** With `oneScale`, bars of one kind can be compared with each other. */
export function Shares({ rows, oneScale }: { rows: { label: string; share: Share }[]; oneScale?: boolean }) {
  const widest = (share: Share) =>
    Math.max(
      ...rows.map((row) =>
        row.share === share || (oneScale && row.share.kind === share.kind) ? reach(row.share) : 0,
      ),
    );
  return (
    <ul className={classes.shares} data-wide={oneScale}>
      {rows.map(({ label, share }) => (
        <li key={label}>
          <Text size="sm" fw={550} truncate title={label}>
            {label}
          </Text>
          <Bar share={share} whole={widest(share) || 1} />
          <Figures share={share} named={oneScale} />
        </li>
      ))}
    </ul>
  );
}

function Bar({ share: { used, guaranteed = 0, limit, borrowed }, whole }: { share: Share; whole: number }) {
  const place = (amount: number) => `${(amount / whole) * 100}%`;
  return (
    <div className={classes.share} data-tone="busy" aria-hidden>
      <span className={classes.open} style={{ width: place(limit ?? whole) }} />
      <span className={classes.idle} style={{ width: place(guaranteed) }} />
      <span className={classes.held} style={{ width: place(used - borrowed) }} />
      <span className={classes.borrowed} style={{ left: place(used - borrowed), width: place(borrowed) }} />
      {limit !== undefined && <span className={classes.limit} style={{ left: place(limit) }} />}
    </div>
  );
}

function Figures({
  share: { kind, used, guaranteed, limit, borrowed },
  named,
}: {
  share: Share;
  named?: boolean;
}) {
  const terms = [
    guaranteed ? `${amountOf(kind, guaranteed)} guaranteed` : "no guarantee",
    limit === undefined ? "no limit" : `limit ${amountOf(kind, limit)}`,
  ];
  return (
    <Text size="sm">
      <Text span inherit fw={600}>
        {amountOf(kind, used)} {named ? kindName(kind).slice(0, used === 1 ? -1 : undefined) : "in use"}
      </Text>
      {borrowed > 0 && (
        <Text span inherit c="var(--wait)" fw={550}>
          , {amountOf(kind, borrowed)} borrowed
        </Text>
      )}
      <Text span inherit c="dimmed">
        {" · "}
        {terms.join(" · ")}
      </Text>
    </Text>
  );
}

const KEYS = [
  [classes.held, "In use", "What the team's tasks hold now"],
  [classes.borrowed, "Borrowed", "In use beyond the guarantee. Another team's guarantee can take it back."],
  [classes.idle, "Guaranteed, idle", "Lent to others until the team needs it"],
  [classes.limit, "Limit", "The most that the team may hold at once"],
];

export function ShareLegend() {
  return (
    <Group gap="md" fz="xs" c="dimmed" data-tone="busy">
      {KEYS.map(([look, label, meaning]) => (
        <span key={label} className={classes.key} title={meaning}>
          <span className={look} />
          {label}
        </span>
      ))}
    </Group>
  );
}
