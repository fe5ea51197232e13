import { Badge, Button, Code, Group, Menu, Text } from "@mantine/core";
import { IconRocket } from "@tabler/icons-react";
import { useState } from "react";
import { Link, useParams } from "react-router";

import { useMe } from "@/api/me";
import type { Got } from "@/api/types";
import { useDeployAddress } from "@/pages/apps/catalogue";
import { FileTable } from "@/parts/FileTable";
import { Snippets } from "@/parts/Snippets";
import { withQuery } from "@/ui/address";
import { Columns } from "@/ui/Columns";
import { Copy, Snippet } from "@/ui/Copy";
import { Facts } from "@/ui/Facts";
import { bytes, count, plural, shellWord, shortId } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { MoreActions } from "@/ui/MoreActions";
import { Page } from "@/ui/Page";
import { Portion } from "@/ui/Portion";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";
import { Name, Table, Tags } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { AliasBadges, Aliases } from "./Aliases";
import { Lineage } from "./Lineage";
import { DeleteModel, EditModel } from "./ModelDialogs";
import { titleOf, useModel, useModels } from "./reading";

type Model = Got<"Model">;

const ABOVE = [{ label: "Models", to: "/models" }];
const FIRST_FILES = 12;

export default function ModelPage() {
  const query = useModel(useParams().id!);
  return <Loaded query={query}>{(model) => <Shown key={model.id} model={model} />}</Loaded>;
}

function Shown({ model }: { model: Model }) {
  const { mayChange } = useMe();
  const [dialog, setDialog] = useState<"edit" | "delete" | null>(null);
  const deploy = useDeployAddress(model.id);
  const close = () => setDialog(null);
  return (
    <Page
      title={model.name}
      above={ABOVE}
      badges={
        <Group gap={4}>
          <Badge color="gray">v{model.version}</Badge>
          <AliasBadges aliases={model.aliases} />
        </Group>
      }
      actions={
        mayChange && (
          <>
            <Button variant="default" onClick={() => setDialog("edit")}>
              Edit
            </Button>
            {deploy && (
              <Button component={Link} to={deploy} leftSection={<IconRocket size={16} aria-hidden />}>
                Deploy
              </Button>
            )}
            <MoreActions>
              <Menu.Item color="red" onClick={() => setDialog("delete")}>
                Delete
              </Menu.Item>
            </MoreActions>
          </>
        )
      }
    >
      <Columns
        aside={
          <>
            <About model={model} />
            <Aliases model={model} />
            <Details model={model} />
          </>
        }
      >
        <Lineage model={model} />
        <Versions model={model} />
        <Files model={model} />
        <Snippets title="Use it" texts={snippets(titleOf(model))} />
      </Columns>
      {dialog === "edit" && <EditModel model={model} onClose={close} />}
      {dialog === "delete" && <DeleteModel model={model} onClose={close} />}
    </Page>
  );
}

const snippets = (title: string) => ({
  Python: `from crossdock import InputModel\n\npath = InputModel(${JSON.stringify(title)}).get_local_copy()`,
  Download: `crossdock model pull ${shellWord(title)}`,
  "In a task": `crossdock run --model ${shellWord(`${title}:model`)} -- python evaluate.py`,
});

function About({ model }: { model: Model }) {
  return (
    <Section title="About">
      {model.comment && (
        <Text size="sm" mb="sm" style={{ whiteSpace: "pre-wrap", overflowWrap: "anywhere" }}>
          {model.comment}
        </Text>
      )}
      <Facts
        rows={[
          [
            "Project",
            <Name to={withQuery("/models", { project: model.project })} width={200}>
              {model.project}
            </Name>,
          ],
          ["Tags", model.tags.length ? <Tags tags={model.tags} /> : "None"],
          ["Kind", model.adapter && `Adapter (${model.adapter.kind})`],
          [
            "Base",
            model.adapter &&
              !model.adapter.base_id &&
              `${model.adapter.base_name ?? "Unknown"}, which is not registered`,
          ],
          ["Framework", model.framework],
          ["Step", model.iteration !== null && count(model.iteration)],
          ["Published", model.published && "Yes"],
          ["Licence", model.source?.license],
          ["Size", `${bytes(model.size)} in ${plural(model.file_count, "file")}`],
          ["Stored in", model.output_uri],
          [
            "Created",
            <>
              <Ago time={model.created_at} /> by {model.user}
            </>,
          ],
          [
            "Id",
            <Group gap={4}>
              <Code>{shortId(model.id)}</Code>
              <Copy text={model.id} what="the id" />
            </Group>,
          ],
          [
            "Digest",
            <Group gap={4}>
              <Code>{model.digest.slice(0, 12)}</Code>
              <Copy text={model.digest} what="the digest" />
            </Group>,
          ],
        ]}
      />
    </Section>
  );
}

function Details({ model: { metadata, design, labels } }: { model: Model }) {
  return (
    <>
      {Object.keys(metadata).length > 0 && (
        <Section title="Metadata">
          <Facts rows={Object.entries(metadata).map(([name, item]) => [name, item.value])} />
        </Section>
      )}
      {design && (
        <Section title="Configuration">
          <Snippet text={design} what="the configuration" height={260} />
        </Section>
      )}
      {Object.keys(labels).length > 0 && (
        <Section title="Labels">
          <Snippet
            text={Object.entries(labels)
              .map(([label, number]) => `${number}\t${label}`)
              .join("\n")}
            what="the labels"
            height={200}
          />
        </Section>
      )}
    </>
  );
}

function Versions({ model }: { model: Model }) {
  const versions = useModels({ name: model.name, limit: 8 });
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
                  id === model.id ? (
                    <b>v{version} (this one)</b>
                  ) : (
                    <Name to={`/models/${id}`}>{`v${version}`}</Name>
                  ),
              },
              { title: "Aliases", cell: (each) => <AliasBadges aliases={each.aliases} /> },
              { title: "Tags", cell: (each) => <Tags tags={each.tags} /> },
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

function Files({ model }: { model: Model }) {
  const [search, setSearch] = useState("");

  const found = model.files.filter(({ path }) => path.toLowerCase().includes(search.toLowerCase()));
  return (
    <Section
      title="Files"
      flush
      actions={
        model.files.length > FIRST_FILES && (
          <SearchField label="Search files" size="xs" w={200} value={search} onChange={setSearch} />
        )
      }
    >
      <Portion items={found} size={FIRST_FILES} step={200}>
        {(shown) => <FileTable files={shown} />}
      </Portion>
    </Section>
  );
}
