/** Opening a workbench, from its task's page or from the list of them. */
import { Stack, Text } from "@mantine/core";
import { useState } from "react";

import { answer, api } from "@/api/client";
import type { Got } from "@/api/types";
import { Dialog, useAction } from "@/ui/actions";
import { webAddress } from "@/ui/address";
import { Snippet } from "@/ui/Copy";
import { shortId } from "@/ui/format";

type Task = Got<"Task">;

/** What it has said of itself in its present attempt. It says so once it can be opened. */
export function announcementOf({ status, runtime, attempts }: Task) {
  const said = runtime.workbench as { attempt_id?: string; home_lasts?: boolean } | undefined;
  return status === "running" && said?.attempt_id === attempts.at(-1)?.id ? said : undefined;
}

/** The caller draws `advice`, which says what to do where workbenches have no address. */
export function useOpenWorkbench() {
  const [local, setLocal] = useState<Task | null>(null);
  const open = useAction(async (task: Task) => {
    const link = await answer(
      api.POST("/api/v1/tasks/{task_id}/workbench-links", { params: { path: { task_id: task.id } } }),
    );
    const url = webAddress(link.url);
    if (url) window.open(url, "_blank", "noopener,noreferrer");
    else setLocal(task);
  });
  const advice = local && (
    <Dialog title={`Open ${local.name}`} onClose={() => setLocal(null)}>
      <Stack>
        <Text size="sm">
          This installation has no web address for workbenches. Run this on your own machine:
        </Text>
        <Snippet text={`crossdock workbench open ${shortId(local.id)}`} what="the command" />
      </Stack>
    </Dialog>
  );
  return { open, advice };
}
