import { Stack, Text } from "@mantine/core";
import { IconAdjustmentsHorizontal } from "@tabler/icons-react";

import { answer, api } from "@/api/client";
import { RunList } from "@/parts/runs/RunList";
import { Tally } from "@/parts/runs/Tally";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { figure } from "@/ui/format";
import { Page } from "@/ui/Page";

const FIRST = `crossdock sweep create TASK_ID --vary Args/lr=1e-4..1:log \\
    --objective loss/eval --max-trials 12 --queue local`;

export default function SweepsPage() {
  return (
    <Page title="Sweeps" about="Searches over a task's parameters. Each trial is a clone of the task.">
      <RunList
        noun="sweep"
        read={(query, signal) => answer(api.GET("/api/v1/sweeps", { params: { query }, signal }))}
        columns={[
          {
            title: "Trials",
            width: "22%",
            cell: (sweep) => <Tally counts={sweep.counts} of={sweep.ended_at ? 0 : sweep.max_trials} />,
          },
          {
            title: "Best",
            cell: ({ best, goal, objective }) => (
              <Stack gap={0}>
                <Text inherit fw={600}>
                  {figure(best?.value)}
                </Text>
                <Text size="xs" c="dimmed" truncate maw={180} title={objective}>
                  {goal === "min" ? "lowest" : "highest"} {objective}
                </Text>
              </Stack>
            ),
          },
        ]}
        empty={
          <Empty
            icon={IconAdjustmentsHorizontal}
            title="No sweeps yet"
            about="Start one from a task that has run, and name the value that it should improve."
          >
            <Snippet text={FIRST} what="the command" />
          </Empty>
        }
      />
    </Page>
  );
}
