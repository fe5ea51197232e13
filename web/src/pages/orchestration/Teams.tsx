import { Group, SimpleGrid, Stack, Text } from "@mantine/core";
import { IconUsers } from "@tabler/icons-react";

import type { Got } from "@/api/types";
import { amounts, inWords, kindName, kindsIn, stated } from "@/parts/quotas";
import { useTeams, type Team } from "@/parts/teams";
import { Empty } from "@/ui/Empty";
import { figure } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Ago } from "@/ui/Time";

import { Meter } from "./Meter";
import { ShareLegend, Shares } from "./Shares";
import { byGuarantee, leadingKind, shareOf } from "./sharing";
import { UseChart, useTimeline } from "./timeline";

export function Teams() {
  const timeline = useTimeline("team");
  return (
    <Loaded query={useTeams()}>
      {(teams) =>
        teams.length ? (
          <>
            <Group justify="space-between">
              <Text size="sm" c="dimmed">
                A team gets its guarantee on demand, and may borrow idle room up to its limit.
              </Text>
              <ShareLegend />
            </Group>
            <Portion items={byGuarantee(teams)} size={12}>
              {(shown) => shown.map((team) => <TeamCard key={team.name} team={team} timeline={timeline} />)}
            </Portion>
          </>
        ) : (
          <Section>
            <Empty
              icon={IconUsers}
              title="Your team is not in the set-up file"
              about="An operator adds it there."
            />
          </Section>
        )
      }
    </Loaded>
  );
}

function TeamCard({ team, timeline }: { team: Team; timeline: ReturnType<typeof useTimeline> }) {
  const hadGpus = timeline.data?.series.find(({ name }) => name === team.name)?.gpu.some(Boolean);
  const charted = hadGpus ? "gpu" : leadingKind(team);
  const leading = shareOf(team, charted);
  const kinds = kindsIn({ [leading.kind]: 0 }, amounts(team.guaranteed), stated(team.limit));
  const eachMember = inWords(team.user_limit);
  const spent = team.budget && team.budget.spent >= team.budget.gpu_hours;
  return (
    <Section
      title={team.name}
      about={`Weight ${figure(team.weight)}${eachMember && ` · each member at most ${eachMember}`}`}
      actions={
        <>
          {leading.borrowed > 0 && <Status status="borrowing" tone="wait" />}
          {leading.limit !== undefined && leading.used >= leading.limit && (
            <Status status="at its limit" tone="wait" />
          )}
          {spent && <Status status="budget spent" tone="bad" />}
        </>
      }
    >
      <SimpleGrid cols={2} spacing="xl">
        <Stack>
          <Shares rows={kinds.map((kind) => ({ label: kindName(kind), share: shareOf(team, kind) }))} />
          <Text size="sm" c="dimmed">
            It holds{" "}
            {inWords({
              ...team.used,
              gpu: team.used.gpu || null,
              cpu: team.used.cpu || null,
              gpu_types: {},
            }) || "nothing"}{" "}
            now.
          </Text>
          {team.budget && <Budget budget={team.budget} />}
        </Stack>
        <UseChart
          timeline={timeline}
          name={team.name}
          kind={charted}
          bounds={[
            { label: "Guarantee", amount: leading.guaranteed, color: 2 },
            { label: "Limit", amount: leading.limit, color: 9 },
          ]}
          height={140}
        />
      </SimpleGrid>
    </Section>
  );
}

function Budget({ budget: { spent, gpu_hours, period, renews_at } }: { budget: Got<"BudgetUse"> }) {
  return (
    <Stack gap={6}>
      <Group justify="space-between" fz="sm">
        <span>
          Budget: {figure(Number(spent.toFixed(2)), 6)} of {figure(gpu_hours, 6)} GPU-hours{" "}
          {period === "day" ? "today" : `this ${period}`}
        </span>
        <Text span inherit c="dimmed">
          Renews <Ago time={renews_at} />
        </Text>
      </Group>
      <Meter part={spent} whole={gpu_hours} warns />
    </Stack>
  );
}
