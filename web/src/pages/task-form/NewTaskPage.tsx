import { useState } from "react";
import { useSearchParams } from "react-router";

import { answer, api, newId } from "@/api/client";
import { useMe } from "@/api/me";
import { withQuery } from "@/ui/address";
import { Page } from "@/ui/Page";

import { blank } from "./fields";
import { NotForViewers } from "./NotForViewers";
import { specOf } from "./stating";
import { TaskForm } from "./TaskForm";

export default function NewTaskPage() {
  const project = useSearchParams()[0].get("project");
  const [id] = useState(newId);
  const [empty] = useState(() => blank(project ?? ""));
  return (
    <Page
      title="New task"
      above={[{ label: project ?? "Tasks", to: withQuery("/tasks", { project }) }]}
      about="Run code from a git repository on one of your team's queues."
    >
      {useMe().mayChange ? (
        <TaskForm
          saved={empty}
          save={async (fields, enqueue) =>
            (await answer(api.POST("/api/v1/tasks", { body: { ...specOf(fields), id, enqueue } }))).id
          }
        />
      ) : (
        <NotForViewers />
      )}
    </Page>
  );
}
