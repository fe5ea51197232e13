import { Button, Code } from "@mantine/core";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { FileTable } from "@/parts/FileTable";
import { Dialog } from "@/ui/actions";
import { bytes, count, duration } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";
import { Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

type Checkpoint = Got<"CheckpointState">;

export function Checkpoints({ rows }: { rows: Checkpoint[] }) {
  const [opened, setOpened] = useState<Checkpoint | null>(null);
  return (
    <>
      <Table
        label="Checkpoints"
        rows={rows}
        idOf={({ id }) => id}
        columns={[
          { title: "Step", cell: ({ step }) => <b>{count(step)}</b> },
          { title: "Attempt", cell: ({ attempt }) => attempt },
          { title: "Files", numeric: true, cell: ({ file_count }) => count(file_count) },
          { title: "Size", numeric: true, cell: ({ size }) => bytes(size) },
          { title: "Saving took", numeric: true, cell: ({ seconds }) => duration(seconds) },
          { title: "Saved", cell: ({ created_at }) => <Ago time={created_at} /> },
          {
            title: "Where",
            head: null,
            numeric: true,
            cell: (row) =>
              row.folder ? (
                <>
                  On a volume, at <Code>{row.folder}</Code>
                </>
              ) : (
                <Button variant="default" size="xs" onClick={() => setOpened(row)}>
                  Show files
                </Button>
              ),
          },
        ]}
      />
      {opened && <Files checkpoint={opened} onClose={() => setOpened(null)} />}
    </>
  );
}

function Files({
  checkpoint: { id, task_id, step },
  onClose,
}: {
  checkpoint: Checkpoint;
  onClose: () => void;
}) {
  const query = useLive({
    key: ["task", task_id, "checkpoint", id],
    read: (signal) =>
      answer(
        api.GET("/api/v1/tasks/{task_id}/checkpoints/{checkpoint_id}", {
          params: { path: { task_id, checkpoint_id: id } },
          signal,
        }),
      ),
  });
  return (
    <Dialog title={`Checkpoint of step ${count(step)}`} size="lg" onClose={onClose}>
      <Section flush>
        <Loaded query={query}>
          {({ files }) => <Portion items={files}>{(shown) => <FileTable files={shown} />}</Portion>}
        </Loaded>
      </Section>
    </Dialog>
  );
}
