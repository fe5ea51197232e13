import { Autocomplete, Select, SimpleGrid, Stack, Textarea, TextInput } from "@mantine/core";

import { useProjects } from "@/parts/projects";
import type { Queue } from "@/parts/queues";
import { Section } from "@/ui/Section";

import { writtenSize, writtenTime, type Form, type Task } from "./fields";
import { HINT_BELOW, Line, LITERAL } from "./inputs";
import { usualName } from "./stating";

export function NameSection({ form }: { form: Form }) {
  const projects = useProjects().data?.map(({ name }) => name);
  return (
    <Section>
      <SimpleGrid cols={2}>
        <TextInput
          label="Name"
          autoComplete="off"
          placeholder={usualName(form.values) || "After its script"}
          {...form.getInputProps("name")}
        />
        <Autocomplete
          label="Project"
          placeholder="Default"
          data={projects?.sort()}
          limit={50}
          {...form.getInputProps("project")}
        />
      </SimpleGrid>
    </Section>
  );
}

const SOURCES = [
  { value: "code", label: "As the code says" },
  { value: "list", label: "A list" },
  { value: "file", label: "A requirements file" },
  { value: "node", label: "Install nothing" },
];

export function EnvironmentSection({ form, draft }: { form: Form; draft?: Task }) {
  const { packagesFrom } = form.values;
  const about = {
    code: `From its uv.lock, requirements.txt or pyproject.toml${draft?.packages.in_use ? ", or else what the script had imported" : ""}.`,
    node: "It uses the Python of the node or image as it is.",
    list: null,
    file: null,
  }[packagesFrom];
  return (
    <Section title="Environment">
      <Stack>
        <SimpleGrid cols={2}>
          <Select
            label="Packages"
            description={about}
            data={SOURCES}
            allowDeselect={false}
            {...HINT_BELOW}
            {...form.getInputProps("packagesFrom")}
          />
          <Line
            form={form}
            field="image"
            label="Image"
            placeholder="The queue's"
            description="For clusters that run containers"
          />
        </SimpleGrid>
        {packagesFrom === "list" && (
          <Textarea
            label="Requirements"
            description="One a line, as pip reads them"
            placeholder={"torch\ntransformers>=4.50"}
            autosize
            minRows={3}
            maxRows={12}
            {...LITERAL}
            {...HINT_BELOW}
            {...form.getInputProps("requirements")}
          />
        )}
        {packagesFrom === "file" && (
          <Line
            form={form}
            field="requirementsFile"
            label="Requirements file"
            placeholder="requirements/train.txt"
            description="From the top of the repository"
          />
        )}
      </Stack>
    </Section>
  );
}

export function ResourcesSection({ form, queue }: { form: Form; queue?: Queue }) {
  const given = queue && {
    gpu: String(queue.resources.gpu ?? 0),
    cpu: String(queue.resources.cpu ?? 1),
    memory: writtenSize(queue.resources.memory),
    timeLimit: writtenTime(queue.time_limit),
  };
  return (
    <Section title="Resources" about="For each node. What you leave empty comes from the queue.">
      <SimpleGrid cols={4}>
        <Line
          form={form}
          field="gpu"
          label="GPUs"
          inputMode="decimal"
          placeholder={given?.gpu}
          description="Such as 0.5 or 2"
        />
        <Line form={form} field="cpu" label="CPUs" inputMode="decimal" placeholder={given?.cpu} />
        <Line
          form={form}
          field="memory"
          label="Memory"
          placeholder={given?.memory}
          description="Such as 16Gi"
        />
        <Line
          form={form}
          field="timeLimit"
          label="Time limit"
          placeholder={given?.timeLimit}
          description="Such as 2h30m"
        />
      </SimpleGrid>
    </Section>
  );
}
