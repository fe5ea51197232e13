import { Anchor, Badge, Checkbox, Group, Text, UnstyledButton } from "@mantine/core";
import { IconArrowDown, IconArrowUp } from "@tabler/icons-react";
import { memo, useDeferredValue, type ReactNode } from "react";
import { Link } from "react-router";

import { useMe } from "@/api/me";
import { causeInWords } from "@/parts/FailureNotice";
import { TaskActions } from "@/parts/TaskActions";
import { typeLabel } from "@/parts/taskTypes";
import { withQuery } from "@/ui/address";
import { count, figure, NONE, sentence, shortId } from "@/ui/format";
import { Status } from "@/ui/Status";
import { Name, Table, type Column } from "@/ui/Table";
import { Ago, Elapsed } from "@/ui/Time";

import { FIELDS, isField, readColumn, sortedBy, type Field, type Row } from "./columns";
import type { Selection } from "./selection";
import classes from "./tasks.module.css";
import type { View } from "./view";

const MOST_SORTS = 5;
const MOST_TAGS = 2;
const KINDS: Record<string, string> = { metric: "last", min: "lowest", max: "highest" };
const STAGES: Record<string, string> = {
  image: "Pulling the image",
  start: "Starting",
  code: "Fetching the code",
  environment: "Installing packages",
  finish: "Storing its output",
};

interface Props {
  rows: Row[];
  columns: string[];
  view: View;
  selection: Selection;
  empty: ReactNode;
}

export function TaskTable({ rows, columns, view, selection, empty }: Props) {
  const chosen = rows.filter(({ id }) => selection.has(id)).length;
  const tick: Column<Row> = {
    title: "Select",
    width: 36,
    head: (
      <Checkbox
        size="xs"
        aria-label="Select all on this page"
        checked={chosen === rows.length}
        indeterminate={chosen > 0 && chosen < rows.length}
        onChange={() => selection.set(rows, chosen < rows.length)}
      />
    ),
    cell: (row) => (
      <Checkbox
        size="xs"
        aria-label={`Select ${row.name}`}
        checked={selection.has(row.id)}
        onChange={(event) => selection.toggle(row, (event.nativeEvent as MouseEvent).shiftKey)}
      />
    ),
  };
  const menu: Column<Row> = {
    title: "Actions",
    head: null,
    width: 42,
    cell: (row) => <RowMenu row={row} />,
  };
  const { mayChange } = useMe();
  return (
    <Table
      label="Tasks"
      rows={rows}
      idOf={({ id }) => id}
      empty={empty}
      columns={[tick, ...columns.map((column) => columnFor(column, view)), mayChange && menu]}
    />
  );
}

/** Menus are slow to make, so the rows are shown first. */
const RowMenu = memo(function RowMenu({ row }: { row: Row }) {
  return useDeferredValue(true, false) && <TaskActions task={row} inRow />;
});

/** A row that has not changed stays the same object from one read to the next, and is not drawn again. */
const FieldCell = memo(function FieldCell({ field, row }: { field: Field; row: Row }) {
  return CELLS[field](row);
});

function columnFor(column: string, view: View): Column<Row> {
  const { kind, name } = readColumn(column);
  const sort = view.sort.find((each) => sortedBy(each) === column);
  const down = sort?.trimStart().startsWith("-");
  const Arrow = down ? IconArrowDown : IconArrowUp;
  const [section, ...rest] = name.split("/");
  const [note, title] = isField(column)
    ? [null, FIELDS[column]]
    : kind === "param"
      ? [section, rest.join("/")]
      : [KINDS[kind], name];

  const turn = (adding: boolean) => {
    const [first, second] = /_at$|^duration$|^max:/.test(column)
      ? [`-${column}`, column]
      : [column, `-${column}`];
    const next = !sort ? [first] : sort === first ? [second] : [];
    const among = sort ? view.sort.flatMap((each) => (each === sort ? next : each)) : [...view.sort, ...next];
    view.refine({ sort: adding ? among.slice(-MOST_SORTS) : next });
  };
  return {
    title,
    sorted: sort ? (down ? "descending" : "ascending") : undefined,
    numeric: !isField(column) || /_at$|duration|priority|last_iteration/.test(column),
    head: (
      <UnstyledButton
        className={classes.sort}
        title={`Sort by ${isField(column) ? title.toLowerCase() : column}. With Shift, add it to the sort.`}
        onClick={(event) => turn(event.shiftKey)}
      >
        <span>
          {note && <small>{note} </small>}
          {title}
        </span>
        {sort && <Arrow size={13} aria-hidden />}
      </UnstyledButton>
    ),
    cell: isField(column)
      ? (row) => <FieldCell field={column} row={row} />
      : (row) =>
          kind === "param" ? (
            cut(row.parameters[column])
          ) : (
            <span title={row.metrics[column]?.toString()}>{figure(row.metrics[column])}</span>
          ),
  };
}

const cut = (text: string | null | undefined) => (
  <Text
    span
    inherit
    truncate
    display="inline-block"
    maw={150}
    title={text ?? undefined}
    style={{ verticalAlign: "bottom" }}
  >
    {text ?? NONE}
  </Text>
);

const CELLS: Record<Field, (row: Row) => ReactNode> = {
  name: ({ id, name, tags }) => (
    <>
      <Name to={`/tasks/${id}`} width={240}>
        {name}
      </Name>
      <Group gap={4} wrap="nowrap" fz="xs" c="dimmed" title={tags.join(", ")}>
        <Text span ff="monospace" fz={11} mr={2}>
          {shortId(id)}
        </Text>
        {tags.slice(0, MOST_TAGS).map((tag, at) => (
          <Badge key={at} size="xs" color="gray" maw={84} fz={11}>
            {tag}
          </Badge>
        ))}
        {tags.length > MOST_TAGS && `+${tags.length - MOST_TAGS}`}
      </Group>
    </>
  ),
  status: (row) => {
    const note = noteOn(row);
    return (
      <>
        <Status status={row.status} />
        {note && (
          <Text
            size="xs"
            c="dimmed"
            lineClamp={3}
            miw={110}
            maw={200}
            mt={2}
            title={note}
            style={{ overflowWrap: "anywhere" }}
          >
            {note}
          </Text>
        )}
      </>
    );
  },
  project: ({ project }) => (
    <Anchor component={Link} to={withQuery("/tasks", { project })} c="inherit">
      {cut(project)}
    </Anchor>
  ),
  queue: ({ queue }) => cut(queue),
  user: ({ user }) => cut(user),
  type: ({ type }) => cut(typeLabel(type)),
  priority: ({ priority }) => count(priority),
  last_iteration: ({ last_iteration }) => figure(last_iteration),
  created_at: (row) => <Ago time={row.created_at} />,
  started_at: (row) => <Ago time={row.started_at} />,
  ended_at: (row) => <Ago time={row.ended_at} />,
  updated_at: (row) => <Ago time={row.updated_at} />,
  duration: (row) => <Elapsed from={row.status === "draft" ? null : row.started_at} to={row.ended_at} />,
};

/** Why it waits, what it is doing, or why it failed. */
function noteOn({ status, reason, stage, failure_cause }: Row): string | undefined {
  const waits = ["queued", "pending", "running"].includes(status);
  const note = waits
    ? (reason ?? STAGES[stage ?? ""])
    : status === "failed" && failure_cause && causeInWords(failure_cause);
  return note ? sentence(note).replace(/\.$/, "") : undefined;
}
