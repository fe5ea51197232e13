import { Stack, Text, ThemeIcon } from "@mantine/core";
import { IconInbox, type Icon } from "@tabler/icons-react";
import type { ReactNode } from "react";

interface Props {
  icon?: Icon;
  title: string;
  /** How something gets here. */
  about?: ReactNode;
  /** A button or a snippet. */
  children?: ReactNode;
}

export function Empty({ icon: Picture = IconInbox, title, about, children }: Props) {
  return (
    <Stack align="center" gap={6} py={40} px="md" ta="center" mx="auto" maw={680}>
      <ThemeIcon size={44} radius="xl" variant="light" color="gray" mb={4}>
        <Picture size={22} stroke={1.6} aria-hidden />
      </ThemeIcon>
      <Text fw={600} size="lg">
        {title}
      </Text>
      {about && <Text c="dimmed">{about}</Text>}
      {children && (
        <Stack mt="sm" maw="100%">
          {children}
        </Stack>
      )}
    </Stack>
  );
}
