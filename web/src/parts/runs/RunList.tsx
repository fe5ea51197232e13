import { Button, Group, Pill, Stack, Text, UnstyledButton } from "@mantine/core";
import { IconZoomQuestion } from "@tabler/icons-react";
import type { ReactNode } from "react";

import { useLivePages } from "@/api/queries";
import type { Got } from "@/api/types";
import { useQueryState } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { Loaded, More } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name, Table, type Column } from "@/ui/Table";
import { Ago, Elapsed } from "@/ui/Time";

import { StatusFilter } from "../StatusFilter";

/** What pipelines and sweeps have in common. */
export type Run = Omit<Got<"PipelineState">, "rerun_of">;

const STATUSES = ["running", "completed", "failed", "aborted"] as const;

interface Props<Row> {
  noun: "pipeline" | "sweep";
  read: (
    query: { status?: Run["status"][]; project?: string; cursor?: string },
    signal: AbortSignal,
  ) => Promise<{ items: Row[]; next_cursor: string | null }>;
  /** Between the status and the times. */
  columns: Column<Row>[];
  /** How to make the first. */
  empty: ReactNode;
}

export function RunList<Row extends Run>({ noun, read, columns, empty }: Props<Row>) {
  const [query, change] = useQueryState();
  const status = STATUSES.find((each) => each === query.get("status"));
  const project = query.get("project") || undefined;
  const runs = useLivePages({
    key: [`${noun}s`, status, project],
    on: { [noun]: true },
    keep: true,
    read: (cursor, signal) => read({ status: status && [status], project, cursor }, signal),
  });
  const noMatch = (
    <Empty icon={IconZoomQuestion} title={`No ${noun} matches`}>
      <Button variant="default" onClick={() => change({ status: null, project: null })}>
        Clear the filters
      </Button>
    </Empty>
  );
  return (
    <>
      <Group>
        <StatusFilter label="Status" statuses={STATUSES} value={status} />
        {project && (
          <Pill
            size="md"
            withRemoveButton
            onRemove={() => change({ project: null })}
            removeButtonProps={{ "aria-label": "Show all projects", "aria-hidden": false, tabIndex: 0 }}
          >
            Project: {project}
          </Pill>
        )}
      </Group>
      <Section flush>
        <Loaded query={runs}>
          {(rows) => (
            <Table
              label={noun === "sweep" ? "Sweeps" : "Pipelines"}
              rows={rows}
              idOf={({ id }) => id}
              empty={status || project ? noMatch : empty}
              columns={[
                {
                  title: "Name",
                  cell: (run) => (
                    <Stack gap={0} align="flex-start">
                      <Name to={`/${noun}s/${run.id}`} width={260}>
                        {run.name}
                      </Name>
                      <UnstyledButton
                        title="Show only this project"
                        mih={24}
                        onClick={() => change({ project: run.project })}
                      >
                        <Text component="span" display="block" size="xs" c="dimmed" truncate maw={260}>
                          {run.project}
                        </Text>
                      </UnstyledButton>
                    </Stack>
                  ),
                },
                { title: "Status", cell: (run) => <Status status={run.status} /> },
                ...columns,
                { title: "By", cell: (run) => run.user },
                { title: "Started", cell: (run) => <Ago time={run.created_at} /> },
                {
                  title: "Took",
                  numeric: true,
                  cell: (run) => <Elapsed from={run.created_at} to={run.ended_at} />,
                },
              ]}
            />
          )}
        </Loaded>
        <More query={runs} />
      </Section>
    </>
  );
}
