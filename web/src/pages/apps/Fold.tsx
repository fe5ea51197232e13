import { Accordion, Stack, Text } from "@mantine/core";
import { useId, type ReactNode } from "react";

/** Goes in an `Accordion`. `about` says what it holds while it is shut. */
export function Fold({ title, about, children }: { title: string; about: string; children: ReactNode }) {
  const id = useId();
  return (
    <Accordion.Item value={id} style={{ borderColor: "var(--line)", marginBottom: -1 }}>
      <Accordion.Control>
        <Text component="span" fw={550} mr="sm">
          {title}
        </Text>{" "}
        <Text component="span" size="sm" c="dimmed">
          {about}
        </Text>
      </Accordion.Control>
      <Accordion.Panel>
        <Stack>{children}</Stack>
      </Accordion.Panel>
    </Accordion.Item>
  );
}
