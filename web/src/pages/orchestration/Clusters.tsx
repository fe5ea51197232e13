import { Anchor, Group, SimpleGrid, Stack, Text } from "@mantine/core";
import { IconServer2 } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { Link } from "react-router";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { amountOf, amounts, kindName, sum } from "@/parts/quotas";
import { useTeams } from "@/parts/teams";
import { Empty } from "@/ui/Empty";
import { count, figure, sentence } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Notice, Prose } from "@/ui/Notice";
import { Portion } from "@/ui/Portion";
import { Section, Stat } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Ago } from "@/ui/Time";

import { Meter } from "./Meter";
import classes from "./orchestration.module.css";
import { useQueuesInView } from "./Queues";
import { ShareLegend, Shares } from "./Shares";
import { byGuarantee, leadingKind, shareOf } from "./sharing";
import { UseChart, useTimeline } from "./timeline";

type Cluster = Got<"ClusterView">;

const KINDS: Record<string, string> = { slurm: "Slurm", kubernetes: "Kubernetes", host: "Host" };

export function Clusters() {
  const clusters = useLive({
    key: ["clusters"],
    on: { usage: true, setup: true },
    // A launcher falls silent with no event.
    every: 10_000,
    read: async (signal) => (await answer(api.GET("/api/v1/clusters", { signal }))).items,
  });
  const timeline = useTimeline("cluster");
  const teams = useTeams();
  const queues = useQueuesInView();
  const me = useMe();
  return (
    <Loaded query={clusters}>
      {(all) =>
        all.length ? (
          <>
            <Totals clusters={all} queues={queues.data} />
            <Portion items={[...all].sort((a, b) => gpusOf(b) - gpusOf(a))} size={12}>
              {(shown) => (
                <div className={classes.clusters}>
                  {shown.map((cluster) => (
                    <ClusterCard key={cluster.name} cluster={cluster} timeline={timeline} />
                  ))}
                </div>
              )}
            </Portion>
            <Section title={me.operator ? "Teams" : "Your team"} actions={<ShareLegend />}>
              <Loaded query={teams}>
                {(found) => (
                  <Portion items={byGuarantee(found)} size={30}>
                    {(shown) => (
                      <Shares
                        oneScale
                        rows={shown.map((team) => ({
                          label: team.name,
                          share: shareOf(team, leadingKind(team)),
                        }))}
                      />
                    )}
                  </Portion>
                )}
              </Loaded>
            </Section>
          </>
        ) : (
          <Section>
            <Empty
              icon={IconServer2}
              title="No clusters"
              about="An operator adds clusters, and grants their queues to teams, in the set-up file."
            />
          </Section>
        )
      }
    </Loaded>
  );
}

const gpusOf = ({ capacity }: Cluster) => amounts(capacity).gpu ?? 0;
const isOpen = ({ drained, silent, problem }: Cluster) => !drained && !silent && !problem;

function Totals({ clusters, queues }: { clusters: Cluster[]; queues: Got<"QueueView">[] | undefined }) {
  const me = useMe();
  const inUse = (kind: "gpu" | "cpu") => {
    const capacities = clusters.map(({ capacity }) => amounts(capacity)[kind]);
    const bounded = kind === "gpu" || !capacities.includes(undefined);
    return (
      <Stat label={`${kindName(kind)} in use`}>
        {figure(sum(clusters.map(({ used }) => used[kind] ?? 0)))}
        {bounded && <Aside>of {figure(sum(capacities.map((each) => each ?? 0)))}</Aside>}
      </Stat>
    );
  };
  const tasks = (state: "active" | "queued") => count(sum(queues?.map((queue) => queue[state]) ?? []));
  return (
    <SimpleGrid cols={4}>
      {inUse("gpu")}
      {inUse("cpu")}
      <Stat label={me.operator ? "Tasks of all teams" : "Your team's tasks"}>
        {queues ? tasks("active") : "…"}
        {queues && (
          <Aside>
            running,{" "}
            <Anchor component={Link} to="/orchestration/queues" underline="always" c="inherit">
              {tasks("queued")} waiting
            </Anchor>
          </Aside>
        )}
      </Stat>
      <Stat label="Clusters taking work">
        {clusters.filter(isOpen).length}
        <Aside>of {clusters.length}</Aside>
      </Stat>
    </SimpleGrid>
  );
}

function Aside({ children }: { children: ReactNode }) {
  return (
    <Text span size="sm" c="dimmed" fw={400}>
      {" "}
      {children}
    </Text>
  );
}

function ClusterCard({ cluster, timeline }: { cluster: Cluster; timeline: ReturnType<typeof useTimeline> }) {
  const [capacity, used] = [amounts(cluster.capacity), amounts(cluster.used)];
  const leading = capacity.gpu ? "gpu" : "cpu";
  const types = Object.entries(cluster.capacity.gpu_types).map(
    ([type, amount]) => `${figure(amount)} × ${type}`,
  );
  const taken = (kind: string) =>
    `${amountOf(kind, used[kind] ?? 0)}${capacity[kind] === undefined ? "" : ` of ${amountOf(kind, capacity[kind])}`}`;
  return (
    <Section
      title={cluster.name}
      about={[KINDS[cluster.kind] ?? cluster.kind, ...(leading === "cpu" ? ["no GPUs"] : types)].join(" · ")}
      actions={<Health cluster={cluster} />}
    >
      <Stack gap={6}>
        <Text size="xl" fw={620} lh={1.1}>
          {figure(used[leading] ?? 0)}
          <Aside>
            {capacity[leading] !== undefined && `of ${figure(capacity[leading])} `}
            {kindName(leading)} in use
          </Aside>
        </Text>
        <Meter part={used[leading] ?? 0} whole={capacity[leading] ?? 0} />
        <Group gap="0 12px" justify="space-between" fz="xs" c="dimmed">
          {(leading === "gpu" ? ["cpu", "memory"] : ["memory"]).map((kind) => (
            <span key={kind}>
              {kindName(kind)} {used[kind] || capacity[kind] ? taken(kind) : "not limited"}
            </span>
          ))}
        </Group>
        <UseChart
          timeline={timeline}
          name={cluster.name}
          kind={leading}
          bounds={[{ label: "Capacity", amount: capacity[leading], color: 9 }]}
          height={132}
        />
        <Trouble cluster={cluster} />
      </Stack>
    </Section>
  );
}

function Health({ cluster: { silent, seen_at, problem, drained } }: { cluster: Cluster }) {
  if (silent) return <Status status={seen_at ? "silent" : "not connected"} tone="bad" />;
  if (problem) return <Status status="unreachable" tone="bad" />;
  return drained ? <Status status="drained" tone="wait" /> : <Status status="healthy" tone="good" />;
}

function Trouble({ cluster }: { cluster: Cluster }) {
  if (isOpen(cluster)) return null;
  const { silent, seen_at, problem, drained } = cluster;
  return (
    <Notice tone={silent || problem ? "bad" : "wait"} title="It takes no new work">
      <Text size="sm">
        {drained && "An operator has drained it. "}
        {silent && !seen_at && "Its launcher has never reported. "}
        {silent && seen_at && (
          <>
            Its launcher last reported <Ago time={seen_at} />.{" "}
          </>
        )}
        {problem && <Prose text={`${sentence(problem)} `} />}
        {seen_at && "What runs there goes on."}
      </Text>
    </Notice>
  );
}
