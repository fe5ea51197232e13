import { Code, Stack, Text, Title } from "@mantine/core";
import {
  IconBox,
  IconCloudDownload,
  IconDatabase,
  IconGitCommit,
  IconListDetails,
  IconPlugConnected,
  type Icon,
} from "@tabler/icons-react";
import type { ReactNode } from "react";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { useEndpoints } from "@/pages/endpoints/reading";
import { shortId } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { ErrorNotice } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name } from "@/ui/Table";

import { ancestryOf, type Ancestor } from "./ancestry";
import classes from "./lineage.module.css";
import { titleOf, useModels } from "./reading";

type Known = Got<"LineageModel">[];

export function Lineage({ model }: { model: Got<"Model"> }) {
  const lineage = useLive({
    key: ["lineage", model.id],
    on: { model: true },
    read: (signal) =>
      answer(
        api.GET("/api/v1/models/{model_id}/lineage", { params: { path: { model_id: model.id } }, signal }),
      ),
  });
  const children = useModels({ parent: model.id, limit: 10 });
  const served = useEndpoints();
  const endpoints = served.data?.filter(
    (endpoint) =>
      endpoint.base_id === model.id ||
      [endpoint, ...endpoint.adapters].some((each) => each.model_id === model.id),
  );
  return (
    <Section title="Lineage">
      <Stack gap={4}>
        <Title order={3} c="dimmed" fz="xs">
          Made from
        </Title>
        <Loaded query={lineage}>
          {({ models }) => {
            const root = ancestryOf(models);
            if (!root.model?.origin && !root.model?.source && !root.bases.length)
              return <Text size="sm">Files that {model.user} pushed, outside any task.</Text>;
            return (
              <ul className={classes.tree}>
                <Sources of={root} known={models} />
              </ul>
            );
          }}
        </Loaded>
        <ErrorNotice error={[served, children].find(({ data, error }) => error && !data)?.error} />
        {Boolean(endpoints?.length || children.data?.length) && (
          <>
            <Title order={3} c="dimmed" fz="xs" mt="sm">
              Used by
            </Title>
            <ul className={classes.tree}>
              {endpoints?.map(({ id, name, status }) => (
                <Node
                  key={id}
                  icon={IconPlugConnected}
                  says={
                    <>
                      Endpoint <Name to={`/endpoints/${id}`}>{name}</Name> <Status status={status} />
                    </>
                  }
                />
              ))}
              {children.data?.map((child) => (
                <Node
                  key={child.id}
                  icon={IconBox}
                  says={
                    <>
                      {child.adapter ? "Adapter" : "Model"}{" "}
                      <Name to={`/models/${child.id}`}>{titleOf(child)}</Name>
                    </>
                  }
                />
              ))}
            </ul>
            <More query={children} />
          </>
        )}
      </Stack>
    </Section>
  );
}

function Node({ icon: Picture, says, children }: { icon: Icon; says: ReactNode; children?: ReactNode }) {
  return (
    <li>
      <div className={classes.node}>
        <Picture size={17} stroke={1.7} aria-hidden />
        <span>{says}</span>
      </div>
      {children && <ul>{children}</ul>}
    </li>
  );
}

function Sources({ of: { model, bases, inputs }, known }: { of: Ancestor; known: Known }) {
  const { origin, source } = model ?? {};
  const branch = (role: string) => (ancestor: Ancestor) => {
    const record = known.find(({ id }) => id === ancestor.id);
    const title = record ? titleOf(record) : shortId(ancestor.id);
    const name = record?.deleted_at ? (
      `${title} (deleted)`
    ) : (
      <Name to={`/models/${ancestor.id}`}>{title}</Name>
    );
    return (
      <Node
        key={ancestor.id}
        icon={IconBox}
        says={
          <>
            {role} {name}
          </>
        }
      >
        <Sources of={ancestor} known={known} />
      </Node>
    );
  };
  return (
    <>
      {origin && (
        <Node
          icon={IconListDetails}
          says={
            <>
              Task <Name to={`/tasks/${origin.task_id}`}>{origin.task_name}</Name>
            </>
          }
        >
          {origin.commit && (
            <Node
              icon={IconGitCommit}
              says={
                <>
                  Commit <Code>{origin.commit.slice(0, 12)}</Code>
                  {origin.repository && ` of ${origin.repository}`}
                  {origin.branch && ` (${origin.branch})`}
                  {origin.has_diff && ", with uncommitted changes"}
                </>
              }
            />
          )}
          {origin.datasets.map((dataset) => (
            <Node
              key={dataset.id}
              icon={IconDatabase}
              says={
                <>
                  Dataset <Name to={`/datasets/${dataset.id}`}>{titleOf(dataset)}</Name>
                </>
              }
            />
          ))}
          {inputs.map(branch("Input model"))}
        </Node>
      )}
      {source && (
        <Node
          icon={IconCloudDownload}
          says={
            <>
              Imported from {source.uri} {source.commit && <Code>{source.commit.slice(0, 12)}</Code>}
            </>
          }
        />
      )}
      {bases.map(branch("Base model"))}
    </>
  );
}
