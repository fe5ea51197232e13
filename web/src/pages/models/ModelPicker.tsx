import { Group, Select } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { useState } from "react";

import { titleOf, useAliases, useModels } from "./reading";

interface Props {
  /** `NAME@LABEL`, or empty. */
  value: string;
  onChange: (reference: string) => void;
  label?: string;
  /** Offer only LoRA adapters. */
  adapters?: boolean;
}

/** A model's name, and then a version of it or an alias to follow. */
export function ModelPicker({ value, onChange, label = "Model", adapters }: Props) {
  const name = value.slice(0, Math.max(value.lastIndexOf("@"), 0));
  const [typed, setTyped] = useState(name);
  const [search] = useDebouncedValue(typed === name ? "" : typed, 200);
  const found = useModels({ search: search || undefined, limit: 200 }, { keep: true });
  const offered = found.data?.filter((model) => !adapters || model.adapter) ?? [];
  const { data: versions = [] } = useModels({ name, limit: 500 }, { enabled: name !== "" });
  const { data: aliases = [] } = useAliases(name);

  const fixed = versions.map((model) => ({ value: titleOf(model), label: `v${model.version}` }));
  const moving = aliases.map(({ alias, version }) => ({
    value: `${name}@${alias}`,
    label: `@${alias} (now v${version})`,
  }));
  if (!adapters) moving.push({ value: `${name}@latest`, label: "@latest (each new version)" });
  if (value && ![...fixed, ...moving].some((each) => each.value === value))
    fixed.push({ value, label: value.slice(name.length + 1) });
  return (
    <Group gap="xs" wrap="nowrap" align="flex-start" flex={1}>
      <Select
        label={label}
        placeholder="Search by name"
        flex={3}
        required
        withAsterisk={false}
        searchable
        allowDeselect={false}
        nothingFoundMessage={found.error?.message ?? (adapters ? "No adapter matches" : "No model matches")}
        data={[...new Set([name, ...offered.map((model) => model.name)])].filter(Boolean)}
        value={name || null}
        searchValue={typed}
        onSearchChange={setTyped}
        onChange={(chosen) => {
          const newest = offered.find((model) => model.name === chosen);
          if (newest && chosen !== name) onChange(titleOf(newest));
        }}
      />
      <Select
        label="Version"
        flex={2}
        disabled={!name}
        allowDeselect={false}
        data={[
          { group: "Follow an alias", items: moving },
          { group: "Stay on a version", items: fixed },
        ]}
        value={value || null}
        onChange={(reference) => reference && onChange(reference)}
      />
    </Group>
  );
}
