import { Button, Group, Stack } from "@mantine/core";
import type { ReactNode } from "react";

import { Dialog } from "@/ui/actions";
import { Snippet } from "@/ui/Copy";
import { Notice } from "@/ui/Notice";

interface Props {
  title: string;
  /** Completes "Copy ...". */
  what: string;
  secret: string;
  onClose: () => void;
  /** How to use it. */
  children?: ReactNode;
}

export function ShownOnce({ title, what, secret, onClose, children }: Props) {
  return (
    <Dialog title={title} size="lg" onClose={onClose}>
      <Stack>
        <Notice tone="wait" title="Copy it now. It is not shown again." />
        <Snippet text={secret} what={what} wrap />
        {children}
        <Group justify="flex-end">
          <Button onClick={onClose}>Done</Button>
        </Group>
      </Stack>
    </Dialog>
  );
}
