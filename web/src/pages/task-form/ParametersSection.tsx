import { ActionIcon, Badge, Box, Button, Group, Select, Stack, Text, Textarea, Tooltip } from "@mantine/core";
import { IconArrowBackUp, IconX } from "@tabler/icons-react";
import { useState } from "react";

import { count } from "@/ui/format";
import { SearchField } from "@/ui/SearchField";
import { Section } from "@/ui/Section";

import type { Form, ParameterField } from "./fields";
import { LITERAL, Rows } from "./inputs";

const AT_FIRST = 30;

export function ParametersSection({ form }: { form: Form }) {
  const saved = form.getInitialValues().parameters;
  const [search, setSearch] = useState("");
  const [most, setMost] = useState(AT_FIRST);
  const every = form.values.parameters.map((each, at) => ({ at, name: `${each.section}/${each.name}` }));
  const found = every.filter(({ name }) => name.toLowerCase().includes(search.trim().toLowerCase()));
  const shown = new Set(found.slice(0, most));
  return (
    <Section
      title="Parameters"
      about={
        every.length
          ? "A value that you set wins over the script's default and its arguments."
          : "The script's own are listed here once it has run. You can set one by name."
      }
      actions={
        every.length > 10 && (
          <SearchField label="Find a parameter" w={180} size="xs" value={search} onChange={setSearch} />
        )
      }
    >
      <Stack gap="sm">
        {every
          .filter((each) => shown.has(each) || `parameters.${each.at}.value` in form.errors)
          .map(({ at, name }) => (
            <Parameter key={name} form={form} at={at} saved={saved[at]!} />
          ))}
        {search && !found.length && <Text c="dimmed">No parameter has that in its name.</Text>}
        {found.length > most && (
          <Button variant="default" size="xs" onClick={() => setMost(most + 100)}>
            Show more of the {count(found.length)}
          </Button>
        )}
        <Rows
          form={form}
          list="newParameters"
          noun="parameter"
          cells={{ name: "Args/name", value: "value" }}
        />
      </Stack>
    </Section>
  );
}

function Parameter({ form, at, saved }: { form: Form; at: number; saved: ParameterField }) {
  const { section, name, type, value, description, choices, optional, edited, removed } =
    form.values.parameters[at]!;
  const label = `${section}/${name}`;
  const changed = removed || value !== saved.value;
  const many = type.startsWith("list");
  const offered = type === "bool" ? ["true", "false"] : many ? null : choices;
  const input = {
    ...LITERAL,
    ...form.getInputProps(`parameters.${at}.value`),
    "aria-label": label,
    disabled: removed,
    flex: 1,
  };
  const undo = () => {
    form.replaceListItem("parameters", at, saved);
    form.clearFieldError(`parameters.${at}.value`);
  };
  return (
    <Group gap="xs" wrap="nowrap" align="flex-start">
      <Box w="44%" pt={description ? 0 : 7} style={{ overflowWrap: "anywhere" }}>
        <Group gap={6}>
          <Text size="sm" fw={550} td={removed ? "line-through" : undefined}>
            <Text span inherit c="dimmed" fw={400}>
              {section}/
            </Text>
            {name}
          </Text>
          <Text size="xs" c="dimmed">
            {type}
          </Text>
          {(changed || edited) && (
            <Badge size="sm" color={changed ? "brand" : "gray"}>
              {changed ? "changed" : "set"}
            </Badge>
          )}
        </Group>
        <Text size="xs" c="dimmed" lineClamp={2} title={description}>
          {description}
        </Text>
      </Box>
      {offered ? (
        <Select
          data={[...new Set([...offered, ...(optional ? ["None"] : []), saved.value])]}
          allowDeselect={false}
          searchable={offered.length > 12}
          {...input}
        />
      ) : (
        <Textarea
          autosize
          maxRows={8}
          description={many && choices && `Any of ${choices.slice(0, 30).join(", ")}`}
          inputWrapperOrder={["input", "error", "description"]}
          {...input}
        />
      )}
      {changed || edited ? (
        <Tooltip label={changed ? "Undo" : "Leave it to the script"}>
          <ActionIcon
            variant="subtle"
            color="gray"
            size={36}
            aria-label={changed ? `Undo the change to ${label}` : `Leave ${label} to the script`}
            onClick={changed ? undo : () => form.setFieldValue(`parameters.${at}.removed`, true)}
          >
            {changed ? <IconArrowBackUp size={16} /> : <IconX size={16} />}
          </ActionIcon>
        </Tooltip>
      ) : (
        <Box w={36} />
      )}
    </Group>
  );
}
