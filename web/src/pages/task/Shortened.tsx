import { Button, Center } from "@mantine/core";
import { useState, type ReactNode } from "react";

import { count } from "@/ui/format";

/** Draws the first of a list that has been read whole, and more on request. */
export function Shortened<T>({
  items,
  step = 100,
  children,
}: {
  items: T[];
  step?: number;
  children: (shown: T[]) => ReactNode;
}) {
  const [most, setMost] = useState(step);
  return (
    <>
      {children(items.slice(0, most))}
      {items.length > most && (
        <Center p="xs">
          <Button variant="default" size="xs" onClick={() => setMost(most + Math.max(step, 100))}>
            Show more ({count(items.length - most)} left)
          </Button>
        </Center>
      )}
    </>
  );
}
