import { MultiSelect, Text, Textarea } from "@mantine/core";
import { useState } from "react";
import { useNavigate } from "react-router";

import { answer, api, newId } from "@/api/client";
import type { Got } from "@/api/types";
import { valueText } from "@/parts/runs/values";
import { ActionDialog } from "@/ui/actions";

/** Text stays text. Anything else is written as JSON, and is `undefined` if it cannot be read. */
function parsed(text: string, old: unknown): unknown {
  if (typeof old === "string") return text;
  try {
    return JSON.parse(text);
  } catch {
    return old === null ? text : undefined;
  }
}

export function RerunDialog({ pipeline, onClose }: { pipeline: Got<"Pipeline">; onClose: () => void }) {
  const navigate = useNavigate();
  const [id] = useState(newId);
  const [typed, setTyped] = useState<ReadonlyMap<string, string>>(new Map());
  const [fresh, setFresh] = useState<string[]>([]);
  const edits = new Map([...typed].map(([name, text]) => [name, parsed(text, pipeline.parameters[name])]));
  return (
    <ActionDialog
      title="Rerun this pipeline"
      verb="Start the rerun"
      disabled={[...edits.values()].includes(undefined)}
      act={() =>
        answer(
          api.POST("/api/v1/pipelines/{pipeline_id}/rerun", {
            params: { path: { pipeline_id: pipeline.id } },
            body: { id, fresh, parameters: Object.fromEntries(edits) },
          }),
        )
      }
      then={(made) => navigate(`/pipelines/${made.id}`)}
      onClose={onClose}
    >
      <Text size="sm" c="dimmed">
        This starts a new pipeline. A step whose inputs are those of an earlier success is reused, and does
        not run.
      </Text>
      {Object.entries(pipeline.parameters).map(([name, old]) => (
        <Textarea
          key={name}
          label={name}
          autosize
          maxRows={6}
          value={typed.get(name) ?? valueText(old)}
          onChange={(event) => setTyped(new Map(typed).set(name, event.currentTarget.value))}
          error={
            edits.has(name) &&
            edits.get(name) === undefined &&
            (typeof old === "number" ? "Write a number." : "Write it as JSON, such as true or [1, 2].")
          }
        />
      ))}
      <MultiSelect
        label="Steps to run even so"
        description="The steps that depend on them run too."
        placeholder={fresh.length ? undefined : "None"}
        data={pipeline.steps.map(({ name }) => name)}
        value={fresh}
        onChange={setFresh}
        searchable
        limit={100}
      />
    </ActionDialog>
  );
}
