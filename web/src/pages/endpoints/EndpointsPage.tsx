import { Button, Group, Select, Text } from "@mantine/core";
import { IconPlugConnected, IconRocket } from "@tabler/icons-react";
import { Link } from "react-router";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import { useDeployAddress } from "@/pages/apps/catalogue";
import { useQueryState } from "@/ui/address";
import { Copy } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { count, NONE } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Portion } from "@/ui/Portion";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name, Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { modelTitle, progressOf, serving, useEndpoints, type Endpoint } from "./reading";

const STATUSES: Endpoint["status"][] = ["active", "idle", "loading", "queued", "failed", "stopped"];

export default function EndpointsPage() {
  const me = useMe();
  const deploy = useDeployAddress();
  const endpoints = useEndpoints();
  const [query, change] = useQueryState();

  const [search, status] = [query.get("search") ?? "", query.get("status")];
  const { data: traffic } = useLive({
    key: ["requests by endpoint"],
    every: 15_000,
    read: async (signal) => {
      const query = { team: me.team, since: new Date(Date.now() - 86_400_000).toISOString() };
      const { rows } = await answer(api.GET("/api/v1/traffic", { params: { query }, signal }));
      return Object.fromEntries(rows.map((row) => [row.endpoint_id!, row]));
    },
  });
  const found = (endpoints.data ?? []).filter(
    (each) =>
      (!status || each.status === status) &&
      `${each.name} ${each.model_name}`.toLowerCase().includes(search.toLowerCase()),
  );
  const lately = (figure: "requests" | "errors") => (endpoint: Endpoint) =>
    traffic ? count(traffic[endpoint.id]?.[figure] ?? 0) : NONE;
  return (
    <Page
      title="Endpoints"
      about="Models that your team serves, each behind a URL that any OpenAI client can call."
      actions={
        me.mayChange &&
        deploy && (
          <Button component={Link} to={deploy} leftSection={<IconRocket size={16} aria-hidden />}>
            Deploy a model
          </Button>
        )
      }
    >
      <Group gap="xs">
        <SearchField label="Search endpoints" value={search} onChange={(search) => change({ search })} />
        <Select
          aria-label="Status"
          placeholder="Any status"
          w={160}
          clearable
          data={STATUSES}
          value={status as Endpoint["status"] | null}
          onChange={(status) => change({ status })}
        />
      </Group>
      <Section flush>
        <Loaded query={endpoints}>
          {(all) => (
            <Portion items={found}>
              {(shown) => (
                <Table
                  label="Endpoints"
                  rows={shown}
                  idOf={(endpoint) => endpoint.id}
                  empty={
                    all.length ? (
                      <Empty
                        icon={IconPlugConnected}
                        title="No endpoint matches"
                        about="Try fewer filters."
                      />
                    ) : (
                      <Empty
                        icon={IconPlugConnected}
                        title="No endpoints yet"
                        about="Deploy one of your team's models. You can then chat with it here, and give applications a key to call it."
                      />
                    )
                  }
                  columns={[
                    {
                      title: "Name",
                      cell: ({ id, name }) => (
                        <Name to={`/endpoints/${id}`} width={200}>
                          {name}
                        </Name>
                      ),
                    },
                    {
                      title: "Status",
                      cell: (endpoint) => (
                        <Group
                          gap={6}
                          wrap="nowrap"
                          title={endpoint.failure?.message ?? progressOf(endpoint)}
                        >
                          <Status status={endpoint.status} />
                          {endpoint.updating && (
                            <Text size="xs" c="dimmed">
                              updating
                            </Text>
                          )}
                        </Group>
                      ),
                    },
                    {
                      title: "Model",
                      cell: (endpoint) => (
                        <Name to={`/models/${endpoint.model_id}`} width={190}>
                          {modelTitle(endpoint)}
                        </Name>
                      ),
                    },
                    { title: "Engine", cell: (endpoint) => endpoint.engine.name },
                    { title: "Queue", cell: (endpoint) => endpoint.queue },
                    {
                      title: "Replicas",
                      numeric: true,
                      cell: (endpoint) => `${serving(endpoint)} of ${endpoint.replica_count}`,
                    },
                    { title: "Requests, 24h", numeric: true, cell: lately("requests") },
                    { title: "Errors", numeric: true, cell: lately("errors") },
                    { title: "Created", cell: (endpoint) => <Ago time={endpoint.created_at} /> },
                    {
                      title: "URL",
                      head: null,
                      width: 54,
                      cell: ({ url, name }) => <Copy text={url} what={`the URL of ${name}`} />,
                    },
                  ]}
                />
              )}
            </Portion>
          )}
        </Loaded>
      </Section>
    </Page>
  );
}
