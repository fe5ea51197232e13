import { SegmentedControl } from "@mantine/core";
import { useQueries } from "@tanstack/react-query";

import { metricsQuery } from "@/parts/curves/reading";
import { useQueryState } from "@/ui/address";
import { figure } from "@/ui/format";
import { Section } from "@/ui/Section";

import { aspectsOf, byName } from "./differences";
import { Sides, type Side } from "./Sides";

const FIGURES = [
  { value: "last", label: "Last" },
  { value: "min", label: "Lowest" },
  { value: "max", label: "Highest" },
] as const;

/** Each series in one figure, and the single values. */
export function Results({ sides }: { sides: Side[] }) {
  const [query, change] = useQueryState();
  const which = FIGURES.find(({ value }) => value === query.get("figure"))?.value ?? "last";
  const reads = useQueries({ queries: sides.map(({ id }) => metricsQuery(id)) });
  const aspects = aspectsOf(
    reads.map(({ data }) => [
      ...(data?.series ?? []).map((each): [string, number | string] => [
        `${each.title}/${each.series}`,
        each[which],
      ]),
      ...Object.entries(data?.values ?? {}),
    ]),
  );
  if (!aspects.length) return null;
  return (
    <Section
      title="Summary values"
      flush
      actions={
        <SegmentedControl
          aria-label="Figure of each series"
          size="xs"
          data={[...FIGURES]}
          value={which}
          onChange={(value) => change({ figure: value === "last" ? null : value })}
        />
      }
    >
      <Sides
        label="Summary values"
        sides={sides}
        aspects={byName(aspects)}
        cell={(value) => <span title={String(value)}>{figure(value, 6)}</span>}
      />
    </Section>
  );
}
