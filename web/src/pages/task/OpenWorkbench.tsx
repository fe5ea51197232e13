import { Button } from "@mantine/core";
import { IconExternalLink } from "@tabler/icons-react";

import { answer, api } from "@/api/client";
import { ApiError } from "@/api/errors";
import { useMe } from "@/api/me";
import { useAction } from "@/ui/actions";
import { shortId } from "@/ui/format";

import { hasEnded, type Task } from "./task";

export function OpenWorkbench({ task }: { task: Task }) {
  const me = useMe();
  const open = useAction(async () => {
    const { url } = await answer(
      api.POST("/api/v1/tasks/{task_id}/workbench-links", { params: { path: { task_id: task.id } } }),
    );
    if (!url)
      throw new ApiError(
        409,
        "this installation has no address for workbenches",
        `Open it from your machine: crossdock workbench open ${shortId(task.id)}`,
      );
    window.open(url, "_blank", "noopener,noreferrer");
  });
  const mine = me.mayChange && me.name === task.user;
  if (!mine || !task.system_tags.includes("workbench") || hasEnded(task) || task.status === "draft")
    return null;

  const announced = task.runtime.workbench as { attempt_id?: string } | undefined;
  const ready = task.status === "running" && announced?.attempt_id === task.attempts.at(-1)?.id;
  return (
    <Button
      leftSection={<IconExternalLink size={16} aria-hidden />}
      disabled={!ready}
      loading={open.isPending}
      onClick={() => open.mutate()}
    >
      {ready ? "Open" : "Starting"}
    </Button>
  );
}
