import { Button } from "@mantine/core";
import { IconChartLine, IconDownload } from "@tabler/icons-react";
import { useMemo } from "react";

import { download } from "@/api/downloads";
import { Curves } from "@/parts/Curves";
import { useAction } from "@/ui/actions";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";

import { fileName, hasEnded, type Task } from "./task";

const EXAMPLE = `from crossdock import Task

log = Task.init().get_logger()
log.report_scalar("loss", "train", value=0.5, iteration=10)`;

export default function ScalarsTab({ task }: { task: Task }) {
  const { id, name } = task;
  const tasks = useMemo(() => [{ id, name }], [id, name]);
  const csv = useAction(() =>
    download(`/api/v1/tasks/${id}/scalars.csv`, fileName(name, "scalars") + ".csv"),
  );
  return (
    <Curves
      tasks={tasks}
      actions={
        <Button
          variant="default"
          leftSection={<IconDownload size={16} aria-hidden />}
          onClick={() => csv.mutate()}
        >
          Download CSV
        </Button>
      }
      empty={
        <Empty
          icon={IconChartLine}
          title={hasEnded(task) ? "It reported no scalars" : "No scalars yet"}
          about="What Transformers, Lightning and TensorBoard log is drawn here by itself. Any other script can report its own:"
        >
          <Snippet text={EXAMPLE} what="the example" />
        </Empty>
      }
    />
  );
}
