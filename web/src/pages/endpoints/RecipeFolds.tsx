import { ActionIcon, Button, Group, Text, TextInput } from "@mantine/core";
import { IconPlus, IconX } from "@tabler/icons-react";
import type { ReactNode } from "react";

import { newId } from "@/api/client";
import type { Got } from "@/api/types";
import { shapeSchema, stated } from "@/pages/apps/fields";
import { Fold } from "@/pages/apps/Fold";
import { SchemaFields } from "@/pages/apps/SchemaFields";
import { ModelPicker } from "@/pages/models/ModelPicker";
import { plural } from "@/ui/format";

import { takesAdapters, type Draft } from "./recipe";

interface Props {
  engine: Got<"Engine">;
  /** The queue's shape. */
  usual?: Got<"Resources-Output">;
  draft: Draft;
  onChange: (draft: Draft) => void;
  /** More fields for the resources. */
  children?: ReactNode;
}

/** Goes in an `Accordion`. */
export function RecipeFolds({ engine, usual, draft, onChange, children }: Props) {
  const change = (part: Partial<Draft>) => onChange({ ...draft, ...part });
  const set = Object.keys(stated(engine.options, draft.options));
  return (
    <>
      <Fold title="Engine options" about={set.length ? set.join(", ") : "All at their defaults"}>
        <SchemaFields
          schema={engine.options}
          values={draft.options}
          onChange={(options) => change({ options })}
        />
        <TextInput
          label="More arguments"
          description="Added to the engine's command. Your team can read them."
          spellCheck={false}
          value={draft.args}
          onChange={(event) => change({ args: event.currentTarget.value })}
        />
      </Fold>
      <Fold title="Resources" about="Each replica's GPUs, CPUs, memory and image">
        <SchemaFields
          schema={shapeSchema(usual)}
          values={draft.resources}
          onChange={(resources) => change({ resources })}
          columns={3}
        />
        <TextInput
          label="Image"
          placeholder={engine.image ?? "The queue's"}
          spellCheck={false}
          value={draft.image}
          onChange={(event) => change({ image: event.currentTarget.value })}
        />
        {children}
      </Fold>
      {takesAdapters(engine) && (
        <Fold
          title="Adapters"
          about={
            draft.adapters.length
              ? plural(draft.adapters.length, "adapter")
              : "Serve LoRA adapters on this model"
          }
        >
          <Adapters rows={draft.adapters} onChange={(adapters) => change({ adapters })} />
        </Fold>
      )}
    </>
  );
}

type Row = Draft["adapters"][number];

function Adapters({ rows, onChange }: { rows: Row[]; onChange: (rows: Row[]) => void }) {
  const change = (row: Row, part: Partial<Row>) =>
    onChange(rows.map((each) => (each === row ? { ...row, ...part } : each)));
  return (
    <>
      <Text size="sm" c="dimmed">
        A request asks for an adapter by the name that you give it here.
      </Text>
      {rows.map((row, at) => (
        <Group
          key={row.row}
          gap="xs"
          wrap="nowrap"
          align="flex-end"
          role="group"
          aria-label={`Adapter ${at + 1}`}
        >
          <TextInput
            label="Served as"
            w={130}
            value={row.name}
            onChange={(event) => change(row, { name: event.currentTarget.value })}
          />
          <ModelPicker
            label="Adapter"
            adapters
            value={row.model}
            onChange={(model) => change(row, { model })}
          />
          <ActionIcon
            variant="subtle"
            color="gray"
            size={36}
            aria-label="Remove"
            onClick={() => onChange(rows.filter((each) => each !== row))}
          >
            <IconX size={16} />
          </ActionIcon>
        </Group>
      ))}
      <Button
        variant="default"
        size="xs"
        w="fit-content"
        leftSection={<IconPlus size={14} aria-hidden />}
        onClick={() => onChange([...rows, { row: newId(), name: "", model: "" }])}
      >
        Add an adapter
      </Button>
    </>
  );
}
