import { Box, Group, Text, Title } from "@mantine/core";
import type { ReactNode } from "react";

import classes from "./ui.module.css";

interface Props {
  title?: string;
  about?: ReactNode;
  actions?: ReactNode;
  /** No padding, as for a table. */
  flush?: boolean;
  children: ReactNode;
}

/** The card that all of a page's content sits in. */
export function Section({ title, about, actions, flush, children }: Props) {
  return (
    <section className={classes.card}>
      {title && (
        <Group className={classes.cardHead} justify="space-between" wrap="nowrap">
          <Box miw={0}>
            <Title order={2} style={{ overflowWrap: "anywhere" }}>
              {title}
            </Title>
            {about && (
              <Text component="div" size="sm" c="dimmed">
                {about}
              </Text>
            )}
          </Box>
          {actions && (
            <Group gap="xs" wrap="nowrap" flex="none">
              {actions}
            </Group>
          )}
        </Group>
      )}
      <div className={classes.cardBody} data-flush={flush || undefined}>
        {children}
      </div>
    </section>
  );
}

/** One figure, large. Put a few in a `SimpleGrid`. */
export function Stat({ label, children, about }: { label: string; children: ReactNode; about?: ReactNode }) {
  return (
    <Box className={classes.card} px="md" py="sm">
      <Text size="xs" c="dimmed" fw={500} truncate title={label}>
        {label}
      </Text>
      <Text component="div" size="xl" fw={620} truncate>
        {children}
      </Text>
      {about && (
        <Text component="div" size="xs" c="dimmed">
          {about}
        </Text>
      )}
    </Box>
  );
}
