import { Anchor, Button, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { Link, useParams } from "react-router";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { RunPage } from "@/parts/runs/RunPage";
import { valueText } from "@/parts/runs/values";
import { useQueryState } from "@/ui/address";
import { Facts } from "@/ui/Facts";
import { shortId } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Section } from "@/ui/Section";

import { Graph } from "./Graph";
import classes from "./pipelines.module.css";
import { RerunDialog } from "./RerunDialog";
import { StepDetail } from "./StepDetail";
import { StepTable } from "./StepTable";

export default function PipelinePage() {
  const { id = "" } = useParams();
  const pipeline = useLive({
    key: ["pipeline", id],
    on: { pipeline: id },
    read: (signal) =>
      answer(api.GET("/api/v1/pipelines/{pipeline_id}", { params: { path: { pipeline_id: id } }, signal })),
  });
  return <Loaded query={pipeline}>{(found) => <Pipeline key={found.id} pipeline={found} />}</Loaded>;
}

function Pipeline({ pipeline }: { pipeline: Got<"Pipeline"> }) {
  const [rerunning, setRerunning] = useState(false);
  const { mayChange } = useMe();
  const params = { path: { pipeline_id: pipeline.id } };
  return (
    <>
      <RunPage
        noun="pipeline"
        run={pipeline}
        abort={() => api.POST("/api/v1/pipelines/{pipeline_id}/abort", { params, body: {} })}
        remove={() => api.DELETE("/api/v1/pipelines/{pipeline_id}", { params })}
        actions={
          mayChange && (
            <Button variant={pipeline.ended_at ? "filled" : "default"} onClick={() => setRerunning(true)}>
              Rerun
            </Button>
          )
        }
        views={{ steps: { label: "Steps", content: <Steps pipeline={pipeline} /> } }}
      />
      {rerunning && <RerunDialog pipeline={pipeline} onClose={() => setRerunning(false)} />}
    </>
  );
}

function Steps({ pipeline }: { pipeline: Got<"Pipeline"> }) {
  const [query, change] = useQueryState();
  const { steps, parameters, rerun_of } = pipeline;
  // With none chosen, the page leads with the cause of a failure.
  const selected =
    steps.find(({ name }) => name === query.get("step")) ?? steps.find(({ status }) => status === "failed");
  const select = (step: string) => change({ step });
  return (
    <>
      <Graph steps={steps} counts={pipeline.counts} selected={selected?.name} onSelect={select} />
      <div className={classes.below}>
        <StepTable steps={steps} selected={selected?.name} onSelect={select} />
        <Stack className={classes.aside}>
          {selected && <StepDetail step={selected} onSelect={select} />}
          <Section title="Parameters">
            <Stack gap="xs">
              {Object.keys(parameters).length ? (
                <Facts
                  rows={Object.entries(parameters).map(([name, value]) => [
                    name,
                    <Text key={name} inherit lineClamp={6}>
                      {valueText(value)}
                    </Text>,
                  ])}
                />
              ) : (
                <Text size="sm" c="dimmed">
                  This pipeline has none.
                </Text>
              )}
              {rerun_of && (
                <Text size="sm" c="dimmed">
                  It is a rerun of{" "}
                  <Anchor component={Link} to={`/pipelines/${rerun_of}`}>
                    {shortId(rerun_of)}
                  </Anchor>
                  .
                </Text>
              )}
            </Stack>
          </Section>
        </Stack>
      </div>
    </>
  );
}
