import { Anchor, Button, Stack, Tabs, Text } from "@mantine/core";
import { useState, type ReactNode } from "react";
import { Link, useNavigate } from "react-router";

import { useMe } from "@/api/me";
import { ActionDialog } from "@/ui/actions";
import { useQueryState, withQuery } from "@/ui/address";
import { sentence, shortId } from "@/ui/format";
import { Notice, Prose } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Status } from "@/ui/Status";
import { Ago, Elapsed } from "@/ui/Time";

import { Journey } from "../Journey";
import classes from "./runs.module.css";
import type { Run } from "./RunList";

interface Props {
  noun: "pipeline" | "sweep";
  run: Run;
  abort: () => Promise<unknown>;
  remove: () => Promise<unknown>;
  /** Before Abort or Delete. */
  actions?: ReactNode;
  /** By the name that `?view=` gives them. The journey is added. */
  views: Record<string, { label: string; content: ReactNode }>;
}

const CONSEQUENCES = {
  pipeline: {
    abort: "Its running steps are stopped, and no more start. A rerun reuses the steps that have completed.",
    remove: "Its tasks, models and endpoints stay. No later run can reuse its steps.",
  },
  sweep: {
    abort: "Its running trials are stopped, and no more start. Those that have ended keep their results.",
    remove: "Its ranking is lost. The tasks of its trials stay, with their models.",
  },
};

/** The frame of a pipeline's or a sweep's page. */
export function RunPage({ noun, run, abort, remove, actions, views }: Props) {
  const [query, change] = useQueryState();
  const [asking, setAsking] = useState<"abort" | "remove" | null>(null);
  const navigate = useNavigate();
  const { mayChange } = useMe();
  const all = Object.entries({
    ...views,
    journey: { label: "Journey", content: <Journey traceparent={run.traceparent} /> },
  });
  const [view] = all.find(([name]) => name === query.get("view")) ?? all[0]!;
  const runs = run.status === "running";
  return (
    <Page
      title={run.name}
      above={[{ label: noun === "sweep" ? "Sweeps" : "Pipelines", to: `/${noun}s` }]}
      badges={<Status status={run.status} />}
      about={
        <>
          {shortId(run.id)} · in{" "}
          <Anchor
            component={Link}
            to={withQuery("/tasks", { project: run.project })}
            underline="always"
            c="inherit"
          >
            {run.project}
          </Anchor>{" "}
          · started by {run.user} <Ago time={run.created_at} /> · {runs ? "running for" : "took"}{" "}
          <Elapsed from={run.created_at} to={run.ended_at} />
        </>
      }
      actions={
        <>
          {actions}
          {mayChange && (
            <Button variant="default" onClick={() => setAsking(runs ? "abort" : "remove")}>
              {runs ? "Abort" : "Delete"}
            </Button>
          )}
        </>
      }
    >
      {run.reason && (
        <Notice tone={run.status === "failed" ? "bad" : runs ? "wait" : "quiet"}>
          <Prose text={sentence(run.reason)} />
        </Notice>
      )}
      <Tabs value={view} onChange={(name) => change({ view: name }, { replace: false })} keepMounted={false}>
        <Tabs.List aria-label="Views" className={classes.views}>
          {all.map(([name, { label }]) => (
            <Tabs.Tab key={name} value={name}>
              {label}
            </Tabs.Tab>
          ))}
        </Tabs.List>
        {all.map(([name, { content }]) => (
          <Tabs.Panel key={name} value={name} pt="md">
            <Stack>{content}</Stack>
          </Tabs.Panel>
        ))}
      </Tabs>
      {asking && (
        <ActionDialog
          danger
          title={`${asking === "abort" ? "Abort" : "Delete"} this ${noun}?`}
          verb={`${asking === "abort" ? "Abort" : "Delete"} ${noun}`}
          act={asking === "abort" ? abort : remove}
          then={() => asking === "remove" && navigate(`/${noun}s`, { replace: true })}
          onClose={() => setAsking(null)}
        >
          <Text>{CONSEQUENCES[noun][asking]}</Text>
        </ActionDialog>
      )}
    </Page>
  );
}
