import { Badge, Group } from "@mantine/core";
import { IconBox } from "@tabler/icons-react";

import { RegistryFilters, useRegistryFilter } from "@/parts/RegistryFilters";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { bytes, NONE } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";
import { Name, Table, Tags } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { AliasBadges } from "./Aliases";
import { useModels } from "./reading";

const FIRST = `crossdock model import hf://HuggingFaceTB/SmolLM2-135M-Instruct
crossdock model push ./my-model --name my-model`;

export default function ModelsPage() {
  const { filter, narrowed } = useRegistryFilter();
  const models = useModels({ ...filter, limit: 50 }, { keep: true });
  const empty = narrowed ? (
    <Empty icon={IconBox} title="No model matches" about="Try fewer filters." />
  ) : (
    <Empty
      icon={IconBox}
      title="No models yet"
      about="A task's output model appears here. You can also import one, or push a folder."
    >
      <Snippet text={FIRST} what="the commands" />
    </Empty>
  );
  return (
    <Page title="Models" about="Every version that your team has trained or imported, newest first.">
      <RegistryFilters nouns="models" seen={models.data ?? []} />
      <Section flush>
        <Loaded query={models}>
          {(rows) => (
            <Table
              label="Models"
              rows={rows}
              idOf={(model) => model.id}
              empty={empty}
              columns={[
                {
                  title: "Name",
                  cell: (model) => (
                    <Group gap="xs" wrap="nowrap">
                      <Name to={`/models/${model.id}`} width={280}>
                        {model.name}
                      </Name>
                      {model.adapter && (
                        <Badge color="gray" flex="none">
                          adapter
                        </Badge>
                      )}
                    </Group>
                  ),
                },
                { title: "Version", cell: (model) => `v${model.version}` },
                { title: "Aliases", cell: (model) => <AliasBadges aliases={model.aliases} /> },
                { title: "Tags", cell: (model) => <Tags tags={model.tags} /> },
                { title: "Project", cell: (model) => model.project },
                { title: "Framework", cell: (model) => model.framework ?? NONE },
                { title: "Size", numeric: true, cell: (model) => bytes(model.size) },
                { title: "User", cell: (model) => model.user },
                { title: "Created", cell: (model) => <Ago time={model.created_at} /> },
              ]}
            />
          )}
        </Loaded>
        <More query={models} />
      </Section>
    </Page>
  );
}
