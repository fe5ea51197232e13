import { Badge, Button, Code, Group, Text } from "@mantine/core";
import { useState } from "react";
import { useNavigate, useParams } from "react-router";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive, useLivePages } from "@/api/queries";
import type { Got } from "@/api/types";
import { titleOf } from "@/pages/models/reading";
import { FileTable } from "@/parts/FileTable";
import { Snippets } from "@/parts/Snippets";
import { TaskLink } from "@/parts/TaskLink";
import { ActionDialog } from "@/ui/actions";
import { withQuery } from "@/ui/address";
import { Columns } from "@/ui/Columns";
import { Copy } from "@/ui/Copy";
import { Facts } from "@/ui/Facts";
import { bytes, plural, shellWord, shortId } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";
import { Name, Table, Tags } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { useDatasets } from "./reading";

interface Props {
  dataset: Got<"DatasetState">;
}

export default function DatasetPage() {
  const path = { dataset: useParams().id! };
  const query = useLive({
    key: ["dataset", path.dataset],
    on: { dataset: true },
    read: (signal) => answer(api.GET("/api/v1/datasets/{dataset}", { params: { path }, signal })),
  });
  return <Loaded query={query}>{(dataset) => <Shown key={dataset.id} dataset={dataset} />}</Loaded>;
}

function Shown({ dataset }: Props) {
  const { mayChange } = useMe();
  const navigate = useNavigate();
  const [deleting, setDeleting] = useState(false);
  const title = titleOf(dataset);
  const texts = {
    "In a task": `crossdock run --dataset ${shellWord(`${title}:data`)} -- python train.py`,
    Python: `from crossdock import Dataset\n\nfolder = Dataset.get(dataset_name=${JSON.stringify(dataset.name)}, dataset_version=${dataset.version}).get_local_copy()`,
    Download: `crossdock dataset pull ${shellWord(title)}`,
  };
  return (
    <Page
      title={dataset.name}
      above={[{ label: "Datasets", to: "/datasets" }]}
      badges={<Badge color="gray">v{dataset.version}</Badge>}
      about={dataset.description}
      actions={
        mayChange && (
          <Button variant="default" onClick={() => setDeleting(true)}>
            Delete
          </Button>
        )
      }
    >
      <Columns
        aside={
          <>
            <About dataset={dataset} />
            <Versions dataset={dataset} />
          </>
        }
      >
        <Files dataset={dataset} />
        <Uses dataset={dataset} />
        <Snippets title="Use it" texts={texts} />
      </Columns>
      {deleting && (
        <ActionDialog
          title={`Delete ${title}?`}
          verb="Delete"
          danger
          done={`Deleted ${title}`}
          onClose={() => setDeleting(false)}
          then={() => navigate("/datasets", { replace: true })}
          act={() => api.DELETE("/api/v1/datasets/{dataset}", { params: { path: { dataset: dataset.id } } })}
        >
          <Text size="sm">This cannot be undone. Its other versions keep all their files.</Text>
        </ActionDialog>
      )}
    </Page>
  );
}

function About({ dataset }: Props) {
  const parents = dataset.parents.map((parent) => (
    <Name key={parent.id} to={`/datasets/${parent.id}`} width={200}>
      {titleOf(parent)}
    </Name>
  ));
  return (
    <Section title="About">
      <Facts
        rows={[
          [
            "Project",
            <Name to={withQuery("/datasets", { project: dataset.project })} width={200}>
              {dataset.project}
            </Name>,
          ],
          ["Tags", dataset.tags.length > 0 && <Tags tags={dataset.tags} />],
          ["Size", `${bytes(dataset.size)} in ${plural(dataset.file_count, "file")}`],
          ["Made from", parents.length > 0 && <Group gap="xs">{parents}</Group>],
          ["Made by", dataset.task_id && <TaskLink id={dataset.task_id} width={200} />],
          [
            "Created",
            <>
              <Ago time={dataset.created_at} /> by {dataset.user}
            </>,
          ],
          [
            "Id",
            <Group gap={4}>
              <Code>{shortId(dataset.id)}</Code>
              <Copy text={dataset.id} what="the id" />
            </Group>,
          ],
        ]}
      />
    </Section>
  );
}

function Versions({ dataset }: Props) {
  const versions = useDatasets({ name: dataset.name, limit: 10 });
  return (
    <Section title="Versions" flush>
      <Loaded query={versions}>
        {(rows) => (
          <Table
            label="Versions"
            rows={rows}
            idOf={(each) => each.id}
            columns={[
              {
                title: "Version",
                cell: ({ id, version }) =>
                  id === dataset.id ? (
                    <b>v{version} (this one)</b>
                  ) : (
                    <Name to={`/datasets/${id}`}>{`v${version}`}</Name>
                  ),
              },
              { title: "Size", numeric: true, cell: (each) => bytes(each.size) },
              { title: "Created", cell: (each) => <Ago time={each.created_at} /> },
            ]}
          />
        )}
      </Loaded>
      <More query={versions} />
    </Section>
  );
}

function Files({ dataset: { id } }: Props) {
  const files = useLivePages({
    key: ["dataset files", id],
    read: (cursor, signal) =>
      answer(
        api.GET("/api/v1/datasets/{dataset}/files", {
          params: { path: { dataset: id }, query: { limit: cursor ? 200 : 12, cursor } },
          signal,
        }),
      ),
  });
  return (
    <Section title="Files" flush>
      <Loaded query={files}>{(rows) => <FileTable files={rows} />}</Loaded>
      <More query={files} />
    </Section>
  );
}

function Uses({ dataset: { id } }: Props) {
  const uses = useLivePages({
    key: ["dataset uses", id],
    // A use has no event of its own.
    every: 10_000,
    read: (cursor, signal) =>
      answer(
        api.GET("/api/v1/datasets/{dataset}/uses", {
          params: { path: { dataset: id }, query: { limit: 10, cursor } },
          signal,
        }),
      ),
  });
  return (
    <Section title="Used by" flush>
      <Loaded query={uses}>
        {(rows) => (
          <Table
            label="Tasks that took it"
            rows={rows}
            idOf={(use) => use.task_id}
            empty={
              <Text size="sm" c="dimmed" p="md">
                No task has taken this version.
              </Text>
            }
            columns={[
              { title: "Task", cell: (use) => <TaskLink id={use.task_id} /> },
              { title: "Took it", width: 140, cell: (use) => <Ago time={use.used_at} /> },
            ]}
          />
        )}
      </Loaded>
      <More query={uses} />
    </Section>
  );
}
