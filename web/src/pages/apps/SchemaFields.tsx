import { Select, SimpleGrid, Textarea, TextInput } from "@mantine/core";

import { Prose } from "@/ui/Notice";

import { useVolumes } from "./catalogue";
import { faultIn, type Field, type Schema, type Values } from "./fields";

interface Props {
  schema: Schema;
  values: Values;
  onChange: (values: Values) => void;
  columns?: number;
}

/** The fields of any schema. One that is left empty keeps its default. */
export function SchemaFields({ schema, values, onChange, columns = 2 }: Props) {
  return (
    <SimpleGrid cols={columns}>
      {Object.entries(schema).map(([name, field]) => (
        <Input
          key={name}
          name={name}
          field={field}
          value={Object.hasOwn(values, name) ? values[name]! : ""}
          onChange={(text) => onChange({ ...values, [name]: text })}
        />
      ))}
    </SimpleGrid>
  );
}

interface InputProps {
  name: string;
  field: Field;
  value: string;
  onChange: (text: string) => void;
}

const YES_OR_NO = [
  { value: "true", label: "Yes" },
  { value: "false", label: "No" },
];

function labelling({ name, field, value }: InputProps) {
  return {
    label: field.title ?? name,
    description: field.help && <Prose text={field.help} />,
    // A default such as {gpus} is worked out on the node, and its help says how.
    placeholder: field.default && !/\{\w+\}/.test(field.default) ? field.default : "Default",
    error: faultIn(field, value),
    inputWrapperOrder: ["label", "input", "error", "description"] as (
      "label" | "input" | "error" | "description"
    )[],
  };
}

function Input(props: InputProps) {
  const { field, value, onChange } = props;
  if (field.type === "volume") return <VolumeChoice {...props} />;
  if (field.type === "boolean") return <Choice {...props} among={YES_OR_NO} />;
  if (field.choices) return <Choice {...props} among={[...new Set(field.choices.map(String))]} />;
  const shared = { ...labelling(props), value, spellCheck: false };
  if (field.type === "text")
    return (
      <Textarea
        {...shared}
        placeholder=""
        rows={3}
        resize="vertical"
        style={{ gridColumn: "1 / -1" }}
        onChange={(event) => onChange(event.currentTarget.value)}
      />
    );
  return (
    <TextInput
      {...shared}
      autoComplete="off"
      inputMode={field.type === "string" ? "text" : "decimal"}
      onChange={(event) => onChange(event.currentTarget.value)}
    />
  );
}

function Choice({ among, ...props }: InputProps & { among: (string | { value: string; label: string })[] }) {
  return (
    <Select
      {...labelling(props)}
      data={among}
      clearable
      clearButtonProps={{ "aria-label": "Use the default" }}
      nothingFoundMessage="There are none"
      value={props.value || null}
      onChange={(chosen) => props.onChange(chosen ?? "")}
    />
  );
}

function VolumeChoice(props: InputProps) {
  const { data: volumes = [] } = useVolumes();
  return (
    <Choice {...props} among={volumes.filter((volume) => !volume.read_only).map((volume) => volume.name)} />
  );
}
