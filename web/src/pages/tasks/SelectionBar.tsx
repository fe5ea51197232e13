import { Button, CloseButton, Group, Text } from "@mantine/core";
import { useState } from "react";
import { useNavigate } from "react-router";

import { useMe } from "@/api/me";
import { MOST_COMPARED } from "@/pages/compare/differences";
import { allows, TaskDialog, type Deed } from "@/parts/TaskDialogs";
import { withQuery } from "@/ui/address";
import { count } from "@/ui/format";

import type { Selection } from "./selection";
import classes from "./tasks.module.css";

const DEEDS: [Deed, string][] = [
  ["enqueue", "Enqueue"],
  ["abort", "Abort"],
  ["delete", "Delete"],
];

export function SelectionBar({ selection: { rows, clear } }: { selection: Selection }) {
  const [deed, setDeed] = useState<Deed | null>(null);
  const { mayChange } = useMe();
  const navigate = useNavigate();
  if (!rows.length) return null;
  const fit = (each: Deed) => rows.filter((row) => allows(row, each));
  return (
    <Group className={classes.selection} gap="xs" role="region" aria-label="Selected tasks">
      <Text size="sm" fw={550} mr="xs" role="status">
        {count(rows.length)} selected
      </Text>
      <Button
        variant="default"
        size="xs"
        disabled={rows.length < 2 || rows.length > MOST_COMPARED}
        onClick={() => void navigate(withQuery("/compare", { task: rows.map(({ id }) => id) }))}
      >
        {rows.length > MOST_COMPARED ? `Compare up to ${MOST_COMPARED}` : "Compare"}
      </Button>
      {mayChange &&
        DEEDS.map(([each, label]) => {
          const { length } = fit(each);
          return (
            <Button key={each} variant="default" size="xs" disabled={!length} onClick={() => setDeed(each)}>
              {length && length < rows.length ? `${label} ${length}` : label}
            </Button>
          );
        })}
      <CloseButton aria-label="Clear the selection" onClick={clear} />
      {deed && <TaskDialog deed={deed} tasks={fit(deed)} onClose={() => setDeed(null)} then={clear} />}
    </Group>
  );
}
