import { TextInput, type TextInputProps } from "@mantine/core";
import { useDebouncedCallback } from "@mantine/hooks";
import { IconSearch } from "@tabler/icons-react";
import { useState } from "react";

interface Props extends Omit<TextInputProps, "value" | "onChange"> {
  label: string;
  value: string;
  /** Called once typing pauses. */
  onChange: (value: string) => void;
}

export function SearchField({ label, value, onChange, ...rest }: Props) {
  const [typing, setTyping] = useState<{ text: string; over: string } | null>(null);
  const settle = useDebouncedCallback(onChange, 200);
  if (typing && typing.over !== value) setTyping(settle.isPending() ? { ...typing, over: value } : null);
  return (
    <TextInput
      type="search"
      aria-label={label}
      placeholder={label}
      leftSection={<IconSearch size={15} aria-hidden />}
      w={260}
      value={typing?.text ?? value}
      onChange={({ currentTarget: { value: text } }) => {
        setTyping({ text, over: value });
        settle(text);
      }}
      {...rest}
    />
  );
}
