import { Anchor, Code, Group, Text } from "@mantine/core";
import { Link } from "react-router";

import { useQueues } from "@/parts/queues";
import { Snippets } from "@/parts/Snippets";
import { Columns } from "@/ui/Columns";
import { Snippet } from "@/ui/Copy";
import { Facts } from "@/ui/Facts";
import { duration, figure, shape, shellWord, shortId } from "@/ui/format";
import { Prose } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name, Table } from "@/ui/Table";
import { Elapsed } from "@/ui/Time";

import { modelTitle, progressOf, serving, type Endpoint } from "./reading";
import { snippetsFor } from "./snippets";

export function Overview({ endpoint }: { endpoint: Endpoint }) {
  const tab = (name: string, words: string) => (
    <Anchor component={Link} to={`/endpoints/${endpoint.id}/${name}`} underline="always">
      {words}
    </Anchor>
  );
  return (
    <Columns aside={<Settings endpoint={endpoint} />}>
      <Section
        title="URL"
        about={
          <>
            The base URL for any OpenAI client. It never changes. You can also {tab("chat", "try it here")}.
          </>
        }
      >
        <Snippet text={endpoint.url} what="the URL" wrap />
      </Section>
      <Replicas endpoint={endpoint} />
      <Snippets
        title="Call it"
        about={
          <>
            First {tab("keys", "make a key")}, and put it in <Code>CROSSDOCK_KEY</Code>.
          </>
        }
        texts={snippetsFor(endpoint)}
      />
    </Columns>
  );
}

function Replicas({ endpoint }: { endpoint: Endpoint }) {
  return (
    <Section
      title="Replicas"
      about={`${serving(endpoint)} serving, of ${endpoint.replica_count} wanted`}
      flush
    >
      <Table
        label="Replicas"
        rows={endpoint.replicas}
        idOf={(replica) => replica.task_id}
        empty={
          <Text size="sm" c="dimmed" p="md">
            None runs now.
          </Text>
        }
        columns={[
          { title: "Task", cell: ({ task_id }) => <Name to={`/tasks/${task_id}`}>{shortId(task_id)}</Name> },
          {
            title: "Status",
            cell: (replica) => (
              <Group gap="xs" wrap="nowrap">
                <Status status={replica.status} />
                <Text size="xs" c="dimmed">
                  <Prose text={progressOf(replica)} />
                </Text>
              </Group>
            ),
          },
          { title: "Revision", numeric: true, cell: (replica) => replica.revision },
          { title: "Age", numeric: true, cell: (replica) => <Elapsed from={replica.created_at} /> },
          {
            title: "Console",
            head: null,
            numeric: true,
            cell: ({ task_id }) => <Name to={`/tasks/${task_id}/console`}>Console</Name>,
          },
        ]}
      />
    </Section>
  );
}

function Settings({ endpoint }: { endpoint: Endpoint }) {
  const { min_replicas: fewest, max_replicas: most, engine } = endpoint;
  const { gpu, cpu, memory } = endpoint.resources;
  const usual = useQueues().data?.find(({ name }) => name === endpoint.queue)?.resources;
  const link = (id: string, words: string) => (
    <Name to={`/models/${id}`} width={200}>
      {words}
    </Name>
  );
  const options = Object.entries(endpoint.options).map(([name, value]) => (
    <div key={name}>
      <Code>{`${name}=${value}`}</Code>
    </div>
  ));
  return (
    <>
      <Section title="What it runs">
        <Facts
          rows={[
            ["Model", link(endpoint.model_id, modelTitle(endpoint))],
            ["Follows", endpoint.follows],
            ["Base", endpoint.base_id && link(endpoint.base_id, shortId(endpoint.base_id))],
            ["Engine", engine.name],
            ["Options", options.length > 0 && options],
            ["Arguments", endpoint.args.length > 0 && <Code>{endpoint.args.map(shellWord).join(" ")}</Code>],
            ["Image", endpoint.image ?? engine.image],
            ["Queue", endpoint.queue],
            ["Cluster", endpoint.cluster],
            [
              "Each replica",
              shape({ gpu: gpu ?? usual?.gpu, cpu: cpu ?? usual?.cpu, memory: memory ?? usual?.memory }),
            ],
            ["Volumes", endpoint.volumes.map((volume) => volume.name).join(", ")],
            ["Revision", endpoint.revision],
          ]}
        />
      </Section>
      {endpoint.adapters.length > 0 && (
        <Section title="Adapters">
          <Facts
            rows={endpoint.adapters.map((each) => [
              each.name,
              link(each.model_id, each.follows ?? each.model_name),
            ])}
          />
        </Section>
      )}
      <Section title="Scaling">
        <Facts
          rows={[
            ["Replicas", fewest === most ? most : `${fewest} to ${most}`],
            [
              "Adds one",
              most > Math.max(fewest, 1) &&
                `Above ${figure(endpoint.target_in_flight)} requests at once for each`,
            ],
            ["Scales down", most > Math.max(fewest, 1) && `After ${duration(endpoint.scale_down_after)}`],
            [
              "Goes idle",
              most > 0 && (fewest ? "Never" : `After ${duration(endpoint.idle_after)} with no request`),
            ],
            [
              "Holds requests",
              endpoint.hold_timeout ? `For up to ${duration(endpoint.hold_timeout)}` : "Never",
            ],
          ]}
        />
      </Section>
    </>
  );
}
