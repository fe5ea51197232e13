import { Autocomplete } from "@mantine/core";
import { IconMathFunction } from "@tabler/icons-react";
import { useEffect, useState } from "react";

import { FIELDS, readColumn, wholeCondition, type InUse } from "./columns";

interface Props {
  inUse: InUse[] | undefined;
  onFocus: () => void;
  onAdd: (condition: string) => void;
}

export function ConditionField({ inUse, onFocus, onAdd }: Props) {
  const [text, setText] = useState("");
  const [error, setError] = useState<string>();
  const [entered, setEntered] = useState(false);
  // Enter may come before the columns have.
  useEffect(() => {
    if (!entered || !inUse) return;
    setEntered(false);
    try {
      onAdd(wholeCondition(text, inUse));
      setText("");
    } catch (fault) {
      setError((fault as Error).message);
    }
  }, [entered, inUse, text, onAdd]);

  const offered =
    readColumn(text).rest || !text
      ? []
      : [...(inUse ?? []).map(({ column }) => column), ...Object.keys(FIELDS)];
  return (
    <Autocomplete
      aria-label="Add a condition"
      placeholder="Add a condition, such as lr<1e-3"
      leftSection={<IconMathFunction size={15} aria-hidden />}
      flex={1}
      maw={420}
      spellCheck={false}
      data={offered}
      limit={30}
      value={text}
      error={error}
      onFocus={onFocus}
      onChange={(typed) => {
        setText(typed);
        setError(undefined);
      }}
      onKeyDown={({ key, currentTarget }) => {
        const choosing = offered.length > 0 && currentTarget.getAttribute("aria-activedescendant");
        if (key === "Enter" && text.trim() && !choosing) setEntered(true);
      }}
    />
  );
}
