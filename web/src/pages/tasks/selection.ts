import { useState } from "react";

import type { Row } from "./columns";

export type Selection = ReturnType<typeof useSelection>;

/** It outlasts a change of page or filter, so that tasks from anywhere can be compared. */
export function useSelection(page: Row[]) {
  const [held, setHeld] = useState(new Map<string, Row>());
  const [last, setLast] = useState<string>();
  if (page.some((row) => held.has(row.id) && held.get(row.id) !== row)) {
    const fresh = new Map(page.map((row) => [row.id, row]));
    setHeld(new Map([...held].map(([id, row]) => [id, fresh.get(id) ?? row])));
  }
  const set = (rows: Row[], chosen: boolean) => {
    const next = new Map(held);
    for (const row of rows) {
      if (chosen) next.set(row.id, row);
      else next.delete(row.id);
    }
    setHeld(next);
  };
  return {
    rows: [...held.values()],
    has: (id: string) => held.has(id),
    set,
    /** With `range`, also the rows between it and the last one toggled. */
    toggle: (row: Row, range: boolean) => {
      const [from, to] = [page.findIndex(({ id }) => id === last), page.indexOf(row)];
      set(
        range && from >= 0 ? page.slice(Math.min(from, to), Math.max(from, to) + 1) : [row],
        !held.has(row.id),
      );
      setLast(row.id);
    },
    clear: () => setHeld(new Map()),
  };
}
