import { Button, Group, Stack } from "@mantine/core";
import { IconPackage, IconRocket } from "@tabler/icons-react";
import { Link } from "react-router";

import { useMe } from "@/api/me";
import { withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { bytes, count, NONE } from "@/ui/format";
import { Loaded, Loading, More } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Name, Table, Tags } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { useCheckpoints, useDatasetsMade, useModelsMade } from "../made";
import { hasEnded, type Task } from "../task";
import { Artifacts } from "./Artifacts";
import { Checkpoints } from "./Checkpoints";

const SIZES = [
  { title: "Files", numeric: true, cell: (row: { file_count: number }) => count(row.file_count) },
  { title: "Size", numeric: true, cell: (row: { size: number }) => bytes(row.size) },
  { title: "Made", cell: (row: { created_at: string }) => <Ago time={row.created_at} /> },
];

export default function OutputsTab({ task }: { task: Task }) {
  const { mayChange } = useMe();
  const models = useModelsMade(task.id);
  const datasets = useDatasetsMade(task.id);
  const checkpoints = useCheckpoints(task.id);
  const reads = [models, datasets, checkpoints];
  const has = ({ data, error }: (typeof reads)[number]) => Boolean(data?.length || error);
  const artifacts = Object.keys(task.artifacts).length > 0;

  if (!artifacts && !reads.some(has))
    return (
      <Section>
        {reads.some(({ isPending }) => isPending) ? (
          <Loading />
        ) : (
          <Empty
            icon={IconPackage}
            title={hasEnded(task) ? "It left no outputs" : "No outputs yet"}
            about="The models, checkpoints, artifacts and datasets that the task stores show here."
          />
        )}
      </Section>
    );
  return (
    <Stack>
      {has(models) && (
        <Section title="Models" flush>
          <Loaded query={models}>
            {(rows) => (
              <Table
                label="Models"
                rows={rows}
                idOf={({ id }) => id}
                columns={[
                  {
                    title: "Model",
                    cell: ({ id, name, version, aliases, tags }) => (
                      <Group gap="xs">
                        <Name to={`/models/${id}`}>{`${name} v${version}`}</Name>
                        <Tags tags={[...aliases.map((alias) => `@${alias}`), ...tags]} />
                      </Group>
                    ),
                  },
                  { title: "Framework", cell: ({ framework }) => framework ?? NONE },
                  ...SIZES,
                  mayChange && {
                    title: "Actions",
                    head: null,
                    numeric: true,
                    cell: ({ id }) => (
                      <Button
                        component={Link}
                        to={withQuery("/apps", { model: id })}
                        variant="default"
                        size="xs"
                        leftSection={<IconRocket size={14} aria-hidden />}
                      >
                        Deploy
                      </Button>
                    ),
                  },
                ]}
              />
            )}
          </Loaded>
          <More query={models} />
        </Section>
      )}
      {has(checkpoints) && (
        <Section
          title="Checkpoints"
          about={`A later attempt goes on from the latest. It keeps ${task.keep_checkpoints}.`}
          flush
        >
          <Loaded query={checkpoints}>{(rows) => <Checkpoints rows={rows} />}</Loaded>
        </Section>
      )}
      {artifacts && <Artifacts task={task} />}
      {has(datasets) && (
        <Section title="Datasets" flush>
          <Loaded query={datasets}>
            {(rows) => (
              <Table
                label="Datasets"
                rows={rows}
                idOf={({ id }) => id}
                columns={[
                  {
                    title: "Dataset",
                    cell: ({ id, name, version }) => (
                      <Name to={`/datasets/${id}`}>{`${name} v${version}`}</Name>
                    ),
                  },
                  { title: "Tags", cell: ({ tags }) => <Tags tags={tags} /> },
                  ...SIZES,
                ]}
              />
            )}
          </Loaded>
          <More query={datasets} />
        </Section>
      )}
    </Stack>
  );
}
