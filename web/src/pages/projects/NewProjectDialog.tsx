import { Textarea, TextInput } from "@mantine/core";
import { useState } from "react";
import { useNavigate } from "react-router";

import { answer, api } from "@/api/client";
import { clean, cleanProject } from "@/parts/pasted";
import type { Project } from "@/parts/projects";
import { ActionDialog } from "@/ui/actions";
import { withQuery } from "@/ui/address";

export function NewProjectDialog({ projects, onClose }: { projects: Project[]; onClose: () => void }) {
  const [typed, setTyped] = useState("");
  const [description, setDescription] = useState("");
  const navigate = useNavigate();
  const name = cleanProject(typed);
  const taken = projects.some((project) => project.name === name);
  return (
    <ActionDialog
      title="New project"
      verb="Make project"
      disabled={!name || taken}
      act={() => answer(api.POST("/api/v1/projects", { body: { name, description: clean(description) } }))}
      then={(project) => navigate(withQuery("/tasks", { project: project.name }))}
      onClose={onClose}
    >
      <TextInput
        label="Name"
        description="A slash puts it inside another, as in Chat/Evaluation."
        data-autofocus
        autoComplete="off"
        error={taken && "Your team has a project of this name."}
        value={typed}
        onChange={(event) => setTyped(event.currentTarget.value)}
      />
      <Textarea
        label="Description"
        placeholder="Optional"
        autosize
        minRows={2}
        maxRows={8}
        value={description}
        onChange={(event) => setDescription(event.currentTarget.value)}
      />
    </ActionDialog>
  );
}
