/** The rarer fields. */
import {
  Accordion,
  Checkbox,
  MultiSelect,
  Select,
  SimpleGrid,
  Stack,
  TagsInput,
  Text,
  Textarea,
} from "@mantine/core";
import { useState, type ComponentType } from "react";

import { TASK_TYPES } from "@/parts/taskTypes";
import { Section } from "@/ui/Section";

import { useDatasetNames, useModelNames, useSecretNames, useVolumeNames } from "./choices";
import { blank, type Fields, type Form } from "./fields";
import { HINT_BELOW, Line, Rows } from "./inputs";

interface Fold {
  title: string;
  /** The first also names the fold in element ids. */
  fields: [keyof Fields, ...(keyof Fields)[]];
  Body: ComponentType<{ form: Form }>;
}

const FOLDS: Fold[] = [
  {
    title: "Output and checkpoints",
    fields: ["outputModel", "checkpointDir", "checkpointMarker"],
    Body: Results,
  },
  { title: "Variables and secrets", fields: ["env", "secrets"], Body: Variables },
  { title: "Datasets, models and volumes", fields: ["datasets", "models", "volumes"], Body: Data },
  { title: "Several nodes or processes", fields: ["nodes", "launcher", "processes"], Body: Nodes },
  {
    title: "Priority and retries",
    fields: ["priority", "retries", "preemptible", "requeue"],
    Body: Scheduling,
  },
  { title: "Type, tags and comment", fields: ["type", "tags", "comment"], Body: Labels },
];

export function FoldedSections({ form }: { form: Form }) {
  const [open, setOpen] = useState<string[]>([]);
  const faulty = new Set(Object.keys(form.errors).map((path) => path.split(".")[0]));
  const hidden = FOLDS.filter(
    ({ fields }) => !open.includes(fields[0]) && fields.some((field) => faulty.has(field)),
  );
  if (hidden.length) setOpen([...open, ...hidden.map(({ fields }) => fields[0])]);
  const usual = blank();
  return (
    <Section flush>
      <Accordion
        multiple
        order={2}
        value={open}
        onChange={setOpen}
        transitionDuration={0}
        mb={-1}
        styles={{ item: { borderColor: "var(--line)" }, control: { outlineOffset: -2 } }}
      >
        {FOLDS.map(({ title, fields, Body }) => {
          const used = fields.some(
            (field) => JSON.stringify(form.values[field]) !== JSON.stringify(usual[field]),
          );
          return (
            <Accordion.Item key={title} value={fields[0]}>
              <Accordion.Control>
                <Text span fw={550}>
                  {title}
                </Text>
                {used && (
                  <Text span size="xs" c="var(--accent)" fw={550} ml="sm">
                    in use
                  </Text>
                )}
              </Accordion.Control>
              <Accordion.Panel>
                <Stack>{open.includes(fields[0]) && <Body form={form} />}</Stack>
              </Accordion.Panel>
            </Accordion.Item>
          );
        })}
      </Accordion>
    </Section>
  );
}

function Results({ form }: { form: Form }) {
  return (
    <>
      <Line
        form={form}
        field="outputModel"
        label="Output folder"
        placeholder="Such as out"
        description="This folder or file is registered as a model when the task completes."
      />
      <SimpleGrid cols={2}>
        <Line
          form={form}
          field="checkpointDir"
          label="Checkpoint folder"
          placeholder="Such as checkpoints"
          description="Saved as it changes, and put back if the task has to start again"
        />
        <Line
          form={form}
          field="checkpointMarker"
          label="Last file of a save"
          placeholder="Such as trainer_state.json"
          description="With none, a save counts as whole once the folder is quiet."
        />
      </SimpleGrid>
    </>
  );
}

function Variables({ form }: { form: Form }) {
  const secrets = useSecretNames();
  return (
    <>
      <Rows
        form={form}
        list="env"
        label="Variables"
        about="Your whole team can read these. Keep tokens in secrets."
        noun="variable"
        cells={{ name: "NAME", value: "value" }}
      />
      <MultiSelect
        label="Secrets"
        description="Each becomes a variable of its name."
        data={[...new Set([...secrets, ...form.values.secrets])]}
        nothingFoundMessage="Add secrets under Settings."
        searchable
        {...HINT_BELOW}
        {...form.getInputProps("secrets")}
      />
    </>
  );
}

function Data({ form }: { form: Form }) {
  const path = "Path, by default its name";
  return (
    <>
      <Rows
        form={form}
        list="datasets"
        label="Datasets"
        about="Fetched before it starts, to a path from the working directory"
        noun="dataset"
        cells={{ name: "Name", version: "Newest", path }}
        names={useDatasetNames()}
      />
      <Rows
        form={form}
        list="models"
        label="Models"
        about="Fetched likewise, and recorded as its inputs"
        noun="model"
        cells={{ name: "NAME@ALIAS or an id", path }}
        names={useModelNames()}
      />
      <Rows
        form={form}
        list="volumes"
        label="Volumes"
        about="Your team's lasting storage. The task goes only to a cluster that has them all."
        noun="volume"
        cells={{ name: "Name", path }}
        names={useVolumeNames()}
      />
    </>
  );
}

function Nodes({ form }: { form: Form }) {
  return (
    <SimpleGrid cols={3}>
      <Line
        form={form}
        field="nodes"
        label="Nodes"
        inputMode="numeric"
        placeholder="1"
        description="All on one cluster"
      />
      <Select
        label="Launcher"
        placeholder="None"
        description="With none, each node runs the command once."
        data={["torchrun", "mpi", "ray"]}
        clearable
        {...HINT_BELOW}
        {...form.getInputProps("launcher")}
      />
      <Line
        form={form}
        field="processes"
        label="Processes on each"
        inputMode="numeric"
        placeholder="One a GPU"
        description="Not with ray"
      />
    </SimpleGrid>
  );
}

function Scheduling({ form }: { form: Form }) {
  return (
    <SimpleGrid cols={2}>
      <Line
        form={form}
        field="priority"
        label="Priority"
        placeholder="0"
        description="In your team, a higher one goes first and may preempt a lower one."
      />
      <Line
        form={form}
        field="retries"
        label="Retries"
        inputMode="numeric"
        placeholder="0"
        description="How often it runs again after an error of its own"
      />
      <Checkbox
        label="May be preempted"
        description="If not, it runs only within your team's guarantee."
        {...form.getInputProps("preemptible", { type: "checkbox" })}
      />
      <Checkbox
        label="May run again"
        description="If not, a preemption or a lost node fails it."
        {...form.getInputProps("requeue", { type: "checkbox" })}
      />
    </SimpleGrid>
  );
}

function Labels({ form }: { form: Form }) {
  return (
    <>
      <SimpleGrid cols={2}>
        <Select label="Type" data={TASK_TYPES} allowDeselect={false} {...form.getInputProps("type")} />
        <TagsInput label="Tags" maxTags={100} {...form.getInputProps("tags")} />
      </SimpleGrid>
      <Textarea label="Comment" autosize minRows={2} maxRows={10} {...form.getInputProps("comment")} />
    </>
  );
}
