import { Anchor, Badge, Group, Stack, Text } from "@mantine/core";

import type { Got } from "@/api/types";
import { DownloadFile } from "@/parts/DownloadFile";
import { Dialog } from "@/ui/actions";
import { useQueryState, webAddress } from "@/ui/address";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { Facts } from "@/ui/Facts";
import { bytes, NONE } from "@/ui/format";
import { Portion } from "@/ui/Portion";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";
import { Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { Content } from "../content/Content";
import { extensionOf, formOf } from "../content/formats";
import type { Task } from "../task";

type Artifact = Got<"Artifact"> & { name: string };

export function Artifacts({ task }: { task: Task }) {
  const [query, change] = useQueryState();
  const filter = query.get("filter") ?? "";
  const all = Object.entries(task.artifacts).map(([name, artifact]) => ({ ...artifact, name }));
  const opened = all.find(({ name }) => name === query.get("artifact"));
  return (
    <Section
      title="Artifacts"
      flush
      actions={
        (all.length > 10 || filter) && (
          <SearchField
            label="Filter artifacts"
            size="xs"
            value={filter}
            onChange={(filter) => change({ filter })}
          />
        )
      }
    >
      <Portion items={all.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()))} size={50}>
        {(rows) => (
          <Table
            label="Artifacts"
            rows={rows}
            idOf={({ name }) => name}
            empty={<Empty title="No artifact matches" />}
            columns={[
              {
                title: "Artifact",
                cell: ({ name, mode }) => (
                  <Group gap="xs" wrap="nowrap">
                    <Anchor
                      component="button"
                      fw={520}
                      truncate
                      maw={320}
                      title={name}
                      onClick={() => change({ artifact: name })}
                    >
                      {name}
                    </Anchor>
                    {mode === "input" && <Badge color="gray">input</Badge>}
                  </Group>
                ),
              },
              { title: "Type", cell: ({ type }) => type },
              {
                title: "File",
                cell: ({ filename, uri }) => (
                  <Text inherit truncate maw={260}>
                    {filename || uri || NONE}
                  </Text>
                ),
              },
              { title: "Size", numeric: true, cell: ({ file }) => (file ? bytes(file.size) : NONE) },
              { title: "Stored", cell: ({ created_at }) => <Ago time={created_at} /> },
              { title: "Download", head: null, width: 60, cell: (artifact) => <Download {...artifact} /> },
            ]}
          />
        )}
      </Portion>
      {opened && (
        <Dialog title={opened.name} size="960px" onClose={() => change({ artifact: null })}>
          <Preview artifact={opened} />
        </Dialog>
      )}
    </Section>
  );
}

const Download = ({ file, name, filename }: Artifact) =>
  file && <DownloadFile digest={file.digest} name={name} path={filename || name} />;

function Preview({ artifact }: { artifact: Artifact }) {
  const { name, file, filename, uri, preview, metadata } = artifact;
  const extension = extensionOf(filename);
  const form = formOf(extension);
  const link = webAddress(uri);
  return (
    <Stack>
      <Group justify="space-between" align="flex-start" wrap="nowrap">
        <Facts
          rows={[
            ["Stored as", file && `${filename} (${bytes(file.size)})`],
            [
              "Kept at",
              link ? (
                <Anchor href={link} target="_blank" rel="noopener noreferrer">
                  {link}
                </Anchor>
              ) : (
                uri
              ),
            ],
          ]}
        />
        <Download {...artifact} />
      </Group>
      {Object.keys(metadata).length > 0 && <Facts rows={Object.entries(metadata)} />}
      {file && (form || !preview) ? (
        <Content
          source={{ path: `/api/v1/files/${file.digest}`, size: file.size, extension, form }}
          label={name}
          height={480}
        />
      ) : (
        preview && <Snippet text={preview} what="the preview" />
      )}
    </Stack>
  );
}
