import { Anchor, Select, Text } from "@mantine/core";
import { IconZoomQuestion } from "@tabler/icons-react";

import type { Got } from "@/api/types";
import { useQueryState } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { Portion } from "@/ui/Portion";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Table } from "@/ui/Table";
import { Elapsed } from "@/ui/Time";

interface Props {
  steps: Got<"Step">[];
  selected: string | undefined;
  onSelect: (name: string) => void;
}

const FEW = 10;

export function StepTable({ steps, selected, onSelect }: Props) {
  const [query, change] = useQueryState();
  const [search, status] = [query.get("search") ?? "", query.get("status") ?? ""];
  const rows = steps.filter(
    (step) => step.name.toLowerCase().includes(search.toLowerCase()) && (!status || step.status === status),
  );
  const statuses = new Set([...steps.map((step) => step.status), status].filter(Boolean));
  return (
    <Section
      flush
      title="All steps"
      actions={
        (steps.length > FEW || search || status) && (
          <>
            <SearchField
              label="Find a step"
              size="xs"
              w={180}
              value={search}
              onChange={(text) => change({ search: text })}
            />
            <Select
              aria-label="Status of the steps"
              size="xs"
              w={130}
              data={[{ value: "", label: "Any status" }, ...statuses]}
              value={status}
              allowDeselect={false}
              onChange={(chosen) => change({ status: chosen })}
            />
          </>
        )
      }
    >
      <Portion items={rows} size={50}>
        {(shown) => (
          <Table
            label="Steps"
            rows={shown}
            idOf={({ name }) => name}
            empty={<Empty icon={IconZoomQuestion} title="No step matches" />}
            columns={[
              {
                title: "Step",
                cell: ({ name }) => (
                  <Anchor
                    component="button"
                    display="block"
                    truncate
                    maw={200}
                    title={name}
                    fw={name === selected ? 700 : 520}
                    aria-current={name === selected}
                    onClick={() => onSelect(name)}
                  >
                    {name}
                  </Anchor>
                ),
              },
              { title: "Status", cell: (step) => <Status status={step.status} /> },
              {
                title: "Took",
                numeric: true,
                cell: (step) => <Elapsed from={step.started_at} to={step.ended_at} />,
              },
              {
                title: "Reason",
                width: "45%",
                cell: ({ reason, failure }) => (
                  <Text
                    size="xs"
                    c="dimmed"
                    lineClamp={2}
                    title={reason ?? failure?.message}
                    style={{ overflowWrap: "anywhere" }}
                  >
                    {reason ?? failure?.message}
                  </Text>
                ),
              },
            ]}
          />
        )}
      </Portion>
    </Section>
  );
}
