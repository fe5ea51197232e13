import { IconDatabase } from "@tabler/icons-react";

import { RegistryFilters, useRegistryFilter } from "@/parts/RegistryFilters";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { bytes, count } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";
import { Name, Table, Tags } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { useDatasets } from "./reading";

export default function DatasetsPage() {
  const { filter, narrowed } = useRegistryFilter();
  const datasets = useDatasets({ ...filter, limit: 50 });
  const empty = narrowed ? (
    <Empty icon={IconDatabase} title="No dataset matches" about="Try fewer filters." />
  ) : (
    <Empty
      icon={IconDatabase}
      title="No datasets yet"
      about="Push a folder, and any task can ask for it by name, on any cluster."
    >
      <Snippet text="crossdock dataset push ./my-data" what="the command" />
    </Empty>
  );
  return (
    <Page title="Datasets" about="Every version of your team's datasets, newest first.">
      <RegistryFilters nouns="datasets" seen={datasets.data ?? []} />
      <Section flush>
        <Loaded query={datasets}>
          {(rows) => (
            <Table
              label="Datasets"
              rows={rows}
              idOf={(dataset) => dataset.id}
              empty={empty}
              columns={[
                {
                  title: "Name",
                  cell: (dataset) => (
                    <Name to={`/datasets/${dataset.id}`} width={300}>
                      {dataset.name}
                    </Name>
                  ),
                },
                { title: "Version", cell: (dataset) => `v${dataset.version}` },
                { title: "Tags", cell: (dataset) => <Tags tags={dataset.tags} /> },
                { title: "Project", cell: (dataset) => dataset.project },
                { title: "Files", numeric: true, cell: (dataset) => count(dataset.file_count) },
                { title: "Size", numeric: true, cell: (dataset) => bytes(dataset.size) },
                { title: "User", cell: (dataset) => dataset.user },
                { title: "Created", cell: (dataset) => <Ago time={dataset.created_at} /> },
              ]}
            />
          )}
        </Loaded>
        <More query={datasets} />
      </Section>
    </Page>
  );
}
