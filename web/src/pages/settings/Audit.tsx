import { Select, Text } from "@mantine/core";
import { IconHistory } from "@tabler/icons-react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLivePages } from "@/api/queries";
import type { Got } from "@/api/types";
import { useTeams } from "@/parts/teams";
import { useQueryState } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { shortId } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

type Entry = Got<"AuditEntry">;

const TONES = { done: "good", refused: "wait", failed: "bad", unknown: "quiet" } as const;
const SEARCHES = { user: "User", action: "Action, like task", record: "Record's id or name" };
const WAYS = { token: "token", browser: "browser", nats: "NATS request", provider: "single sign-on" };

const short = (name: string) => (/^[0-9a-f]{32}$/.test(name) ? shortId(name) : name);

export function Audit() {
  const me = useMe();
  const [query, change] = useQueryState();
  const teams = useTeams(me.operator).data?.map(({ name }) => name) ?? [];
  const given = (name: string) => query.get(name)?.trim() || undefined;
  const filters = {
    team: me.operator ? given("team") : undefined,
    user: given("user"),
    action: given("action"),
    record: given("record"),
    outcome: (Object.keys(TONES) as Entry["outcome"][]).find((each) => each === given("outcome")),
  };
  const entries = useLivePages({
    key: ["audit", filters],
    every: 10_000,
    keep: true,
    read: (cursor, signal) =>
      answer(api.GET("/api/v1/audit", { params: { query: { ...filters, cursor } }, signal })),
  });
  const picker = (name: "team" | "outcome", label: string, data: string[]) => (
    <Select
      aria-label={label}
      placeholder={`Any ${name}`}
      w={135}
      data={data}
      value={filters[name] ?? null}
      onChange={(chosen) => change({ [name]: chosen })}
      searchable={data.length > 8}
      limit={100}
      clearable
      clearButtonProps={{ "aria-label": `Any ${name}` }}
    />
  );
  return (
    <Section
      flush
      title="Audit log"
      actions={
        <>
          {me.operator && picker("team", "Team", teams)}
          {Object.entries(SEARCHES).map(([name, label]) => (
            <SearchField
              key={name}
              label={label}
              w={name === "user" ? 130 : 190}
              maxLength={256}
              value={query.get(name) ?? ""}
              onChange={(value) => change({ [name]: value })}
            />
          ))}
          {picker("outcome", "Outcome", Object.keys(TONES))}
        </>
      }
    >
      <Loaded query={entries}>
        {(rows) => (
          <Table
            label="Audit log"
            rows={rows}
            idOf={({ number }) => number}
            empty={
              <Empty
                icon={IconHistory}
                title="No such entries"
                about="A user or an action is matched whole."
              />
            }
            columns={[
              { title: "When", cell: ({ at }) => <Ago time={at} /> },
              me.operator && { title: "Team", cell: ({ team }) => team },
              { title: "Who", cell: (entry) => <Lines main={who(entry)} under={credential(entry)} /> },
              { title: "From", cell: ({ via, address }) => <Lines main={WAYS[via]} under={address} /> },
              { title: "Action", cell: ({ action }) => action },
              {
                title: "Record",
                cell: ({ record, details }) => (
                  <Lines
                    main={record && short(record)}
                    under={Object.entries(details)
                      .map(([name, value]) => `${name.replace("_", " ")}: ${short(value)}`)
                      .join(", ")}
                  />
                ),
              },
              {
                title: "Outcome",
                cell: ({ outcome, status }) => (
                  <Status
                    status={status && status >= 400 ? `${outcome} (${status})` : outcome}
                    tone={TONES[outcome]}
                  />
                ),
              },
            ]}
          />
        )}
      </Loaded>
      <More query={entries} />
    </Section>
  );
}

const who = ({ user, cluster, via }: Entry) =>
  user ?? (cluster ? `the launcher of ${cluster}` : via === "provider" ? "Crossdock" : "a stranger");

const credential = ({ task_id, token_id }: Entry) =>
  task_id ? `task ${shortId(task_id)}` : token_id && `token ${shortId(token_id)}`;

function Lines({ main, under }: { main: string | null; under: string | null }) {
  return (
    <>
      <Text inherit truncate maw={240} title={main ?? undefined}>
        {main}
      </Text>
      <Text size="xs" c="dimmed" truncate maw={240} title={under ?? undefined}>
        {under}
      </Text>
    </>
  );
}
