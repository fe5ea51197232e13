import { IconSitemap } from "@tabler/icons-react";

import { answer, api } from "@/api/client";
import { RunList } from "@/parts/runs/RunList";
import { Tally } from "@/parts/runs/Tally";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { Page } from "@/ui/Page";

const FIRST = `from crossdock import PipelineController

pipe = PipelineController(name="Nightly", project="Chat")
pipe.add_step(name="train", base_task_id="TASK_ID")
pipe.add_endpoint_step(name="serve", model_id="\${train.model}", endpoint_name="chat")
pipe.start(queue="local")`;

export default function PipelinesPage() {
  return (
    <Page title="Pipelines" about="Graphs of tasks that Crossdock runs for you, each step after its parents.">
      <RunList
        noun="pipeline"
        read={(query, signal) => answer(api.GET("/api/v1/pipelines", { params: { query }, signal }))}
        columns={[{ title: "Steps", width: "24%", cell: ({ counts }) => <Tally counts={counts} /> }]}
        empty={
          <Empty
            icon={IconSitemap}
            title="No pipelines yet"
            about="A script describes one. This trains a clone of a task, and serves the model that it makes."
          >
            <Snippet text={FIRST} what="the script" />
          </Empty>
        }
      />
    </Page>
  );
}
