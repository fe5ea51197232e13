import { Combobox, Group, Text, TextInput, useCombobox } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconPlus } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import { clean } from "@/parts/pasted";
import { sentence, shortId } from "@/ui/format";
import { Status } from "@/ui/Status";

import { MOST_COMPARED } from "./differences";

interface Props {
  taken: string[];
  /** Its newest tasks are offered until something is typed. */
  project: string | undefined;
  onAdd: (id: string) => void;
}

export function AddTask({ taken, project, onAdd }: Props) {
  const box = useCombobox({ onDropdownClose: () => box.resetSelectedOption() });
  const [text, setText] = useState("");
  const [sought] = useDebouncedValue(clean(text), 200);
  const found = useLive({
    key: ["tasks to compare", sought, project],
    on: { task: true },
    enabled: box.dropdownOpened,
    keep: true,
    read: async (signal) => {
      const query = { limit: 20, ...(sought ? { name: sought } : { project }) };
      const [named, withId] = await Promise.all([
        answer(api.GET("/api/v1/tasks/rows", { params: { query }, signal })),
        /^[0-9a-f]{6,32}$/.test(sought) &&
          answer(api.GET("/api/v1/tasks/{task_id}", { params: { path: { task_id: sought } }, signal })).catch(
            () => null,
          ),
      ]);
      return withId ? [withId] : named.items;
    },
  });
  const offered = found.data?.filter(({ id }) => !taken.some((start) => id.startsWith(start)));
  const full = taken.length >= MOST_COMPARED;
  return (
    <Combobox
      store={box}
      width={400}
      position="bottom-end"
      shadow="md"
      onOptionSubmit={(id) => {
        onAdd(id);
        setText("");
        box.closeDropdown();
      }}
    >
      <Combobox.Target withExpandedAttribute>
        <TextInput
          aria-label="Add a task"
          placeholder={full ? `At most ${MOST_COMPARED} tasks` : "Add a task by name or id"}
          leftSection={<IconPlus size={15} aria-hidden />}
          w={260}
          maxLength={256}
          disabled={full}
          value={text}
          onChange={({ currentTarget }) => {
            setText(currentTarget.value);
            box.resetSelectedOption();
            box.openDropdown();
          }}
          onClick={() => box.openDropdown()}
          onBlur={() => box.closeDropdown()}
        />
      </Combobox.Target>
      <Combobox.Dropdown>
        <Combobox.Options mah={360} style={{ overflowY: "auto" }} aria-label="Tasks">
          {offered?.map((task) => (
            <Combobox.Option key={task.id} value={task.id}>
              <Group justify="space-between" wrap="nowrap" gap="xs">
                <Text size="sm" truncate>
                  {task.name}
                </Text>
                <Status status={task.status} />
              </Group>
              <Text size="xs" opacity={0.8} truncate>
                {shortId(task.id)} · {task.project}
              </Text>
            </Combobox.Option>
          ))}
          {!offered?.length && (
            <Combobox.Empty>
              {found.error ? sentence(found.error.message) : offered ? "No other task matches" : "Loading"}
            </Combobox.Empty>
          )}
        </Combobox.Options>
      </Combobox.Dropdown>
    </Combobox>
  );
}
