import { Anchor, Badge, Group, VisuallyHidden } from "@mantine/core";
import type { ReactNode } from "react";
import { Link } from "react-router";

import classes from "./ui.module.css";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ReactNode;
  /** Drawn in place of the title, such as a button that sorts. With `null`, only a screen reader gets the title. */
  head?: ReactNode;
  sorted?: "ascending" | "descending";
  numeric?: boolean;
  width?: number | string;
}

interface Props<Row> {
  /** Names it for a screen reader. */
  label: string;
  columns: (Column<Row> | false)[];
  rows: Row[];
  idOf: (row: Row) => string | number;
  /** Shown in place of a table with no rows. */
  empty?: ReactNode;
}

/** Goes in a `<Section flush>`. */
export function Table<Row>({ label, columns, rows, idOf, empty }: Props<Row>) {
  if (!rows.length && empty) return empty;
  const shown = columns.filter((column) => column !== false);
  return (
    <div
      style={{ overflowX: "auto", position: "relative", outlineOffset: -2 }}
      tabIndex={0}
      role="group"
      aria-label={label}
    >
      <table className={classes.table} aria-label={label}>
        <thead>
          <tr>
            {shown.map(({ title, head = title, sorted, numeric, width }, at) => (
              <th
                key={at}
                scope="col"
                aria-sort={sorted}
                data-numeric={numeric || undefined}
                style={{ width }}
              >
                {head ?? <VisuallyHidden>{title}</VisuallyHidden>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={idOf(row)}>
              {shown.map(({ cell, numeric }, at) => (
                <td key={at} data-numeric={numeric || undefined}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** A link to a record's page. A long name is cut, and shown whole on hover. */
export function Name({ to, children, width = 360 }: { to: string; children: string; width?: number }) {
  return (
    <Anchor
      component={Link}
      to={to}
      fw={520}
      truncate
      display="inline-block"
      maw={width}
      title={children}
      style={{ verticalAlign: "bottom" }}
    >
      {children}
    </Anchor>
  );
}

export function Tags({ tags }: { tags: string[] }) {
  return (
    <Group gap={4}>
      {tags.map((tag) => (
        <Badge key={tag} color="gray" maw={200} title={tag}>
          {tag}
        </Badge>
      ))}
    </Group>
  );
}
