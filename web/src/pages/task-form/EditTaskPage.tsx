import { Button } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { IconCopyPlus } from "@tabler/icons-react";
import { useState } from "react";
import { useParams } from "react-router";

import { answer, api, newId } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import type { Sent } from "@/api/types";
import { useClone } from "@/parts/TaskActions";
import { withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { Loaded } from "@/ui/Loaded";
import { Notice } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";

import { fieldsOf, type Fields, type Task } from "./fields";
import { NotForViewers } from "./NotForViewers";
import { editOf } from "./stating";
import { TaskForm } from "./TaskForm";

export default function EditTaskPage() {
  const id = useParams().id!;
  return <Opened key={id} id={id} />;
}

function Opened({ id }: { id: string }) {
  // The form keeps the first answer, so that must not be one that an earlier visit left.
  const [visit] = useState(newId);
  const { mayChange } = useMe();
  const query = useLive({
    key: ["task to edit", visit],
    on: { task: id },
    read: (signal) =>
      answer(api.GET("/api/v1/tasks/{task_id}", { params: { path: { task_id: id } }, signal })),
  });
  const task = query.data;
  const above = task && [
    { label: task.project, to: withQuery("/tasks", { project: task.project }) },
    { label: task.name, to: `/tasks/${task.id}` },
  ];
  return (
    <Page title="Edit task" above={above} badges={task && <Status status={task.status} />}>
      <Loaded query={query}>{(found) => (mayChange ? <Editor task={found} /> : <NotForViewers />)}</Loaded>
    </Page>
  );
}

function Editor({ task }: { task: Task }) {
  const isDraft = task.status === "draft";
  const [saved, setSaved] = useState(() => (isDraft ? fieldsOf(task) : null));
  const [cloneId] = useState(newId);
  const [enqueuing, setEnqueuing] = useState(false);
  if (!saved && isDraft) setSaved(fieldsOf(task));
  if (!saved) return <OfferToClone task={task} />;

  const params = { path: { task_id: task.id } };
  const save = async (fields: Fields, enqueue: Sent<"Enqueue"> | null) => {
    const edit = editOf(saved, fields);
    if (!isDraft)
      return (
        await answer(
          api.POST("/api/v1/tasks/{task_id}/clone", { params, body: { ...edit, id: cloneId, enqueue } }),
        )
      ).id;
    const changes = Object.keys({ ...edit.patch, ...edit.parameters }).length > 0;
    if (changes)
      setSaved(fieldsOf(await answer(api.PATCH("/api/v1/tasks/{task_id}", { params, body: edit }))));
    if (!enqueue) return task.id;
    setEnqueuing(true);
    await api.POST("/api/v1/tasks/{task_id}/enqueue", { params, body: enqueue }).catch((error: unknown) => {
      setEnqueuing(false);
      if (changes) notifications.show({ message: "The draft was saved, but not enqueued.", color: "yellow" });
      throw error;
    });
    return task.id;
  };
  const taken = !isDraft && !enqueuing;
  return (
    <>
      {taken && (
        <Notice tone="wait" title={`This task is now ${task.status}, so it can no longer be edited`}>
          What you have typed is still here, and can go into a clone.
        </Notice>
      )}
      <TaskForm saved={saved} draft={task} save={save} verb={taken ? "Clone" : undefined} />
    </>
  );
}

function OfferToClone({ task }: { task: Task }) {
  const clone = useClone(task);
  return (
    <Section>
      <Empty
        icon={IconCopyPlus}
        title="Only a draft can be edited"
        about="A clone is a new draft with the same code, packages, resources and parameters. This task stays as it is."
      >
        <Button loading={clone.isPending} onClick={() => clone.mutate()}>
          Clone and edit
        </Button>
      </Empty>
    </Section>
  );
}
