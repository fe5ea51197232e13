import { Checkbox, TagsInput, Text, Textarea } from "@mantine/core";
import { useState } from "react";
import { useNavigate } from "react-router";

import { answer, api } from "@/api/client";
import type { Got } from "@/api/types";
import { ActionDialog } from "@/ui/actions";

import { titleOf } from "./reading";

interface Props {
  model: Got<"Model">;
  onClose: () => void;
}

/** Sends only what was changed, so that it undoes nobody else's edit. */
export function EditModel({ model, onClose }: Props) {
  const [before] = useState(model);
  const [tags, setTags] = useState(before.tags);
  const [comment, setComment] = useState(before.comment);
  const [published, setPublished] = useState(before.published);
  const body = {
    add_tags: tags.filter((tag) => !before.tags.includes(tag)),
    remove_tags: before.tags.filter((tag) => !tags.includes(tag)),
    ...(comment !== before.comment && { comment }),
    ...(published !== before.published && { published }),
  };
  return (
    <ActionDialog
      title={`Edit ${titleOf(model)}`}
      verb="Save"
      onClose={onClose}
      act={() =>
        answer(api.PATCH("/api/v1/models/{model_id}", { params: { path: { model_id: model.id } }, body }))
      }
    >
      <TagsInput
        label="Tags"
        description="Press Enter after each."
        value={tags}
        onChange={setTags}
        data-autofocus
      />
      <Textarea
        label="Description"
        rows={4}
        resize="vertical"
        value={comment}
        onChange={(event) => setComment(event.currentTarget.value)}
      />
      <Checkbox
        label="Published"
        description="Tells your team that it is finished."
        checked={published}
        onChange={(event) => setPublished(event.currentTarget.checked)}
      />
    </ActionDialog>
  );
}

export function DeleteModel({ model, onClose }: Props) {
  const navigate = useNavigate();
  return (
    <ActionDialog
      title={`Delete ${titleOf(model)}?`}
      verb="Delete"
      danger
      done={`Deleted ${titleOf(model)}`}
      onClose={onClose}
      then={() => navigate("/models", { replace: true })}
      act={() => api.DELETE("/api/v1/models/{model_id}", { params: { path: { model_id: model.id } } })}
    >
      <Text size="sm">
        This cannot be undone. Its other versions stay, and so does its place in other models' lineage.
      </Text>
    </ActionDialog>
  );
}
