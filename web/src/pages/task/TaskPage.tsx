import { Group } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import type { ComponentType } from "react";
import { useParams } from "react-router";

import { metricsQuery } from "@/parts/curves/reading";
import { TaskActions } from "@/parts/TaskActions";
import { NoSuchPage } from "@/shell/Broken";
import { withQuery } from "@/ui/address";
import { shortId } from "@/ui/format";
import { Loaded, Loading } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { RouteTabs } from "@/ui/RouteTabs";
import { Status } from "@/ui/Status";
import { Tags } from "@/ui/Table";

import { Byline } from "./Byline";
import { EditDetails } from "./EditDetails";
import { Notices } from "./Notices";
import { OpenWorkbench } from "./OpenWorkbench";
import { useTask, type Task } from "./task";

const tab = (label: string, load: () => Promise<{ default: ComponentType<{ task: Task }> }>) => ({
  label,
  load,
});

const TABS = new Map(
  Object.entries({
    overview: tab("Overview", () => import("./OverviewTab")),
    execution: tab("Execution", () => import("./ExecutionTab")),
    parameters: tab("Parameters", () => import("./ParametersTab")),
    console: tab("Console", () => import("./console/ConsoleTab")),
    scalars: tab("Scalars", () => import("./ScalarsTab")),
    plots: tab("Plots", () => import("./plots/PlotsTab")),
    machine: tab("Machine", () => import("./MachineTab")),
    outputs: tab("Outputs", () => import("./outputs/OutputsTab")),
    terminal: tab("Terminal", () => import("./terminal/TerminalTab")),
    journey: tab("Journey", () => import("./JourneyTab")),
  }),
);

export default function TaskPage() {
  const { id = "", tab: named } = useParams();
  const name = named ?? "overview";
  const query = useTask(id.toLowerCase());
  const shown = TABS.get(name);
  // The tab's code comes while the task is read. With `lazy`, React would hold the tab back for 300 ms.
  const { data: code } = useQuery({
    queryKey: ["task tab", name],
    queryFn: async () => ({ View: (await shown!.load()).default }),
    enabled: !!shown,
    staleTime: Infinity,
    throwOnError: true,
  });
  useQuery({
    ...metricsQuery(id),
    enabled: id.length === 32 && ["overview", "scalars"].includes(name),
    notifyOnChangeProps: [],
  });
  if (!shown) return <NoSuchPage />;

  const pathOf = (each: string) => (each === name && !named ? `/tasks/${id}` : `/tasks/${id}/${each}`);
  const above = [{ label: "Tasks", to: "/tasks" }];
  if (!query.data)
    return (
      <Page title={`Task ${shortId(id)}`} above={above}>
        <Loaded query={query}>{() => null}</Loaded>
      </Page>
    );
  return (
    <Loaded query={query}>
      {(task) => (
        <Page
          key={task.id}
          title={task.name}
          above={[...above, { label: task.project, to: withQuery("/tasks", { project: task.project }) }]}
          badges={
            <Group gap="xs">
              <span role="status" aria-label="Status">
                <Status status={task.status} />
              </span>
              {task.tags.length > 0 && <Tags tags={task.tags} />}
              <EditDetails task={task} />
            </Group>
          }
          about={<Byline task={task} />}
          actions={
            <>
              <OpenWorkbench task={task} />
              <TaskActions task={task} />
            </>
          }
        >
          <Notices task={task} brief={name !== "overview"} />
          <RouteTabs
            label="Task"
            tabs={[...TABS].map(([each, { label }]) => ({ label, to: pathOf(each) }))}
          />
          {code ? <code.View task={task} /> : <Loading />}
        </Page>
      )}
    </Loaded>
  );
}
