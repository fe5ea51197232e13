import { Button } from "@mantine/core";
import { IconExternalLink } from "@tabler/icons-react";

import { useMe } from "@/api/me";
import { announcementOf, useOpenWorkbench } from "@/parts/workbench";

import { hasEnded, type Task } from "./task";

export function OpenWorkbench({ task }: { task: Task }) {
  const me = useMe();
  const { open, advice } = useOpenWorkbench();
  const mine = me.mayChange && me.name === task.user;
  if (!mine || !task.system_tags.includes("workbench") || hasEnded(task) || task.status === "draft")
    return null;

  const ready = Boolean(announcementOf(task));
  return (
    <>
      <Button
        leftSection={<IconExternalLink size={16} aria-hidden />}
        disabled={!ready}
        loading={open.isPending}
        onClick={() => open.mutate(task)}
      >
        {ready ? "Open" : "Starting"}
      </Button>
      {advice}
    </>
  );
}
