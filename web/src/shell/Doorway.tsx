import { Stack, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import type { ReactNode } from "react";

import { Section } from "@/ui/Section";

import { Brand } from "./Brand";

/** The frame of the pages that come before the sidebar. */
export function Doorway({ title, children }: { title: string; children: ReactNode }) {
  useDocumentTitle(`${title} · Crossdock`);
  return (
    <Stack component="main" maw={420} mx="auto" pt="16vh" px="md">
      <Brand />
      <Section>
        <Stack p="xs">
          <Title order={1}>{title}</Title>
          {children}
        </Stack>
      </Section>
    </Stack>
  );
}
