import { Stack, Text, UnstyledButton } from "@mantine/core";
import { useMemo, useState } from "react";

import { Empty } from "@/ui/Empty";
import { figure, NONE, plural } from "@/ui/format";
import { Portion } from "@/ui/Portion";
import { Table } from "@/ui/Table";

import { sortedBy, tableIn, type Cell } from "./tables";

const MOST_COLUMNS = 60;
const LONGEST_CELL = 2000;

export function TableView({ json, label, height }: { json: string; label: string; height: number }) {
  const table = useMemo(() => tableIn(json), [json]);
  const [sort, setSort] = useState<[column: number, direction: 1 | -1] | null>(null);
  const rows = useMemo(
    () => (table && sort ? sortedBy(table.rows, ...sort) : (table?.rows ?? [])),
    [table, sort],
  );
  if (!table) return <Empty title="This table cannot be read" />;

  const columns = table.columns.slice(0, MOST_COLUMNS).map((title, at) => {
    const direction = sort?.[0] === at ? sort[1] : 0;
    return {
      title,
      head: (
        <UnstyledButton
          fz="inherit"
          fw="inherit"
          mih={24}
          onClick={() => setSort(direction < 0 ? null : [at, direction ? -1 : 1])}
        >
          {title || `Column ${at + 1}`}
          <span aria-hidden>{["\u00a0↓", "", "\u00a0↑"][direction + 1]}</span>
        </UnstyledButton>
      ),
      sorted: (["descending", undefined, "ascending"] as const)[direction + 1],
      numeric: typeof table.rows[0]?.[at] === "number",
      cell: ({ cells }: { cells: Cell[] }) => <Value cell={cells[at] ?? null} />,
    };
  });
  return (
    <Stack gap={6}>
      <div style={{ maxHeight: height, overflowY: "auto", border: "1px solid var(--line)", borderRadius: 6 }}>
        <Portion items={rows} size={50}>
          {(shown) => (
            <Table
              label={label}
              columns={columns}
              rows={shown.map((cells, id) => ({ cells, id }))}
              idOf={({ id }) => id}
            />
          )}
        </Portion>
      </div>
      <Text size="xs" c="dimmed">
        {plural(rows.length, "row")}
        {table.columns.length > MOST_COLUMNS &&
          `. These are the first ${MOST_COLUMNS} of its ${table.columns.length} columns`}
      </Text>
    </Stack>
  );
}

function Value({ cell }: { cell: Cell }) {
  if (typeof cell === "number")
    return <span title={String(cell)}>{Number.isInteger(cell) ? cell : figure(cell, 6)}</span>;
  const text = String(cell ?? NONE);
  return (
    <span style={{ whiteSpace: "pre-wrap" }}>
      {text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text}
    </span>
  );
}
