/** The form's own kinds of input. */
import {
  ActionIcon,
  Autocomplete,
  Button,
  Group,
  Input,
  Stack,
  Textarea,
  TextInput,
  type TextInputProps,
} from "@mantine/core";
import { IconPlus, IconX } from "@tabler/icons-react";

import type { Fields, Form } from "./fields";
import classes from "./form.module.css";

/** For what a machine reads. */
export const LITERAL = {
  spellCheck: false,
  autoComplete: "off",
  autoCapitalize: "off",
  classNames: { input: classes.literal },
} as const;

/** A hint under its input keeps the inputs of a row level. */
export const HINT_BELOW = {
  inputWrapperOrder: ["label", "input", "error", "description"] satisfies TextInputProps["inputWrapperOrder"],
};

export function Line({
  form,
  field,
  ...rest
}: Omit<TextInputProps, "form"> & { form: Form; field: keyof Fields }) {
  return <TextInput {...LITERAL} {...HINT_BELOW} {...rest} {...form.getInputProps(field)} />;
}

interface RowsProps {
  form: Form;
  list: "env" | "volumes" | "datasets" | "models" | "newParameters";
  label?: string;
  about?: string;
  /** One row, in lower case. */
  noun: string;
  /** A row's fields, each with its placeholder. */
  cells: Record<string, string>;
  /** Offered for a row's `name`. */
  names?: string[];
}

export function Rows({ form, list, label, about, noun, cells, names }: RowsProps) {
  const called = (at: number) => `${noun} ${at + 1}`;
  const fresh = Object.fromEntries(
    Object.keys(cells).map((cell) => [cell, ""]),
  ) as Fields[typeof list][number];
  return (
    <Stack gap={6} role="group" aria-label={label ?? `New ${noun}s`} align="stretch">
      {label && (
        <div>
          <Input.Label labelElement="div">{label}</Input.Label>
          <Input.Description>{about}</Input.Description>
        </div>
      )}
      {form.values[list].map((_, at) => (
        <Group key={at} gap="xs" wrap="nowrap" align="flex-start">
          {Object.entries(cells).map(([cell, placeholder]) => {
            const props = {
              ...LITERAL,
              ...form.getInputProps(`${list}.${at}.${cell}`),
              "aria-label": `${cell[0]!.toUpperCase()}${cell.slice(1)} of ${called(at)}`,
              placeholder,
              flex: cell === "version" ? "0 0 100px" : 1,
            };
            if (cell === "value") return <Textarea key={cell} autosize maxRows={6} {...props} />;
            if (cell === "name" && names)
              return <Autocomplete key={cell} data={names} limit={50} {...props} />;
            return <TextInput key={cell} {...props} />;
          })}
          <ActionIcon
            variant="subtle"
            color="gray"
            size={36}
            aria-label={`Remove ${called(at)}`}
            onClick={() => form.removeListItem(list, at)}
          >
            <IconX size={16} />
          </ActionIcon>
        </Group>
      ))}
      <div>
        <Button
          variant="default"
          size="xs"
          leftSection={<IconPlus size={14} aria-hidden />}
          onClick={() => form.insertListItem(list, { ...fresh })}
        >
          Add {noun}
        </Button>
      </div>
    </Stack>
  );
}
