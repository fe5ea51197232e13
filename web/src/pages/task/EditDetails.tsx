import { ActionIcon, TagsInput, Textarea, TextInput, Tooltip } from "@mantine/core";
import { IconPencil } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { ActionDialog } from "@/ui/actions";

import type { Task } from "./task";

const LABEL = "Change name, tags and comment";

export function EditDetails({ task }: { task: Task }) {
  const [open, setOpen] = useState(false);
  if (!useMe().mayChange) return null;
  return (
    <>
      <Tooltip label={LABEL}>
        <ActionIcon variant="subtle" color="gray" aria-label={LABEL} onClick={() => setOpen(true)}>
          <IconPencil size={16} />
        </ActionIcon>
      </Tooltip>
      {open && <Details task={task} onClose={() => setOpen(false)} />}
    </>
  );
}

function Details({ task, onClose }: { task: Task; onClose: () => void }) {
  // Only what was touched is sent, so a tag that the script adds meanwhile is not lost to a new name.
  const [patch, setPatch] = useState<Partial<Pick<Task, "name" | "tags" | "comment">>>({});
  const { name, tags, comment } = { ...task, ...patch };
  return (
    <ActionDialog
      title="Name, tags and comment"
      verb="Save"
      onClose={onClose}
      act={() =>
        answer(
          api.PATCH("/api/v1/tasks/{task_id}", { params: { path: { task_id: task.id } }, body: { patch } }),
        )
      }
    >
      <TextInput
        label="Name"
        required
        withAsterisk={false}
        data-autofocus
        value={name}
        onChange={(event) => setPatch({ ...patch, name: event.currentTarget.value })}
      />
      <TagsInput
        label="Tags"
        description="Press Enter after each."
        value={tags}
        onChange={(tags) => setPatch({ ...patch, tags })}
      />
      <Textarea
        label="Comment"
        rows={4}
        resize="vertical"
        value={comment}
        onChange={(event) => setPatch({ ...patch, comment: event.currentTarget.value })}
      />
    </ActionDialog>
  );
}
