import { Button, Center } from "@mantine/core";
import { useState, type ReactNode } from "react";

import { count } from "./format";

/** Draws the start of a long list that has been read whole, and more on request. */
export function Portion<T>({
  items,
  size = 100,
  step = 0,
  children,
}: {
  items: T[];
  size?: number;
  /** How many each request adds, if more than `size`. */
  step?: number;
  children: (shown: T[]) => ReactNode;
}) {
  const [most, setMost] = useState(size);
  return (
    <>
      {children(items.slice(0, most))}
      {items.length > most && (
        <Center p="sm">
          <Button variant="default" size="xs" onClick={() => setMost(most + Math.max(size, step))}>
            Show more ({count(items.length - most)} left)
          </Button>
        </Center>
      )}
    </>
  );
}
