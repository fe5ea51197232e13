import { ActionIcon, Group, NativeSelect, Switch, Tooltip } from "@mantine/core";
import { IconDownload, IconLetterCase } from "@tabler/icons-react";

import { useQueryState } from "@/ui/address";
import { SearchField } from "@/ui/SearchField";

import type { Task } from "../task";

export const STREAMS = { stdout: "Standard output", stderr: "Standard error", crossdock: "Crossdock's own" };

interface Props {
  task: Task;
  onStep: (by: 1 | -1) => void;
  onDownload: () => void;
}

export function Toolbar({ task, onStep, onDownload }: Props) {
  const [query, change] = useQueryState();
  const nodes = Math.max(1, ...task.attempts.map((attempt) => attempt.nodes));
  const choice = (name: string, label: string, options: [value: string | number, label: string][]) =>
    (options.length > 1 || query.has(name)) && (
      <NativeSelect
        aria-label={label}
        size="xs"
        value={query.get(name) ?? ""}
        data={[
          { value: "", label: `All ${name}s` },
          ...options.map(([value, label]) => ({ value: String(value), label })),
        ]}
        onChange={(event) => change({ [name]: event.currentTarget.value, line: null })}
      />
    );
  const matchCase = query.has("case");
  return (
    <Group gap="xs" p="xs">
      <SearchField
        label="Search the console"
        size="xs"
        w={250}
        maxLength={500}
        value={query.get("search") ?? ""}
        onChange={(search) => change({ search })}
        onKeyDown={(event) => event.key === "Enter" && onStep(event.shiftKey ? -1 : 1)}
      />
      <Tooltip label="Match letter case">
        <ActionIcon
          variant={matchCase ? "light" : "default"}
          size={30}
          aria-label="Match letter case"
          aria-pressed={matchCase}
          onClick={() => change({ case: matchCase ? null : 1 })}
        >
          <IconLetterCase size={16} />
        </ActionIcon>
      </Tooltip>
      {choice(
        "attempt",
        "Attempt",
        task.attempts.map(({ number }) => [number, `Attempt ${number}`]),
      )}
      {choice(
        "node",
        "Node",
        Array.from({ length: nodes }, (_, rank) => [rank, `Node ${rank}`]),
      )}
      {choice("stream", "Stream", Object.entries(STREAMS))}
      <Group gap="md" ml="auto">
        <Switch
          label="Times"
          size="xs"
          checked={query.has("times")}
          onChange={({ currentTarget }) => change({ times: currentTarget.checked ? 1 : null })}
        />
        <Switch
          label="Wrap"
          size="xs"
          checked={query.get("wrap") !== "0"}
          onChange={({ currentTarget }) => change({ wrap: currentTarget.checked ? null : 0 })}
        />
        <Tooltip label="Download the console">
          <ActionIcon variant="default" size={30} aria-label="Download the console" onClick={onDownload}>
            <IconDownload size={16} />
          </ActionIcon>
        </Tooltip>
      </Group>
    </Group>
  );
}
