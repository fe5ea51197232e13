import { ActionIcon, Button, Menu } from "@mantine/core";
import {
  IconCopyPlus,
  IconDots,
  IconPencil,
  IconPlayerPlay,
  IconPlayerStop,
  IconRestore,
  IconTrash,
} from "@tabler/icons-react";
import { useState } from "react";
import { Link, useNavigate } from "react-router";

import { answer, api, newId } from "@/api/client";
import { useMe } from "@/api/me";
import { useAction } from "@/ui/actions";
import { withQuery } from "@/ui/address";

import { allows, TaskDialog, type Deed, type Target } from "./TaskDialogs";

type Task = Target & { project: string; queue: string | null };

/** Makes a draft of the task, and leads to its form. */
export function useClone({ id, queue }: Task) {
  const navigate = useNavigate();
  return useAction(
    () =>
      answer(
        api.POST("/api/v1/tasks/{task_id}/clone", {
          params: { path: { task_id: id } },
          body: { id: newId() },
        }),
      ),
    { then: (draft) => navigate(withQuery(`/tasks/${draft.id}/edit`, { queue })) },
  );
}

/** What the task's status allows: buttons for its page, or with `inRow` only a menu. */
export function TaskActions({ task, inRow }: { task: Task; inRow?: boolean }) {
  const [deed, setDeed] = useState<Deed | null>(null);
  const navigate = useNavigate();
  const clone = useClone(task);

  if (!useMe().mayChange) return null;

  const draft = task.status === "draft";
  const edit = `/tasks/${task.id}/edit`;
  const item = (each: Deed, label: string, Icon: typeof IconTrash) =>
    allows(task, each) && (
      <Menu.Item
        leftSection={<Icon size={16} aria-hidden />}
        color={each === "delete" ? "red" : undefined}
        onClick={() => setDeed(each)}
      >
        {label}
      </Menu.Item>
    );
  return (
    <>
      {!inRow && draft && (
        <>
          <Button
            variant="default"
            component={Link}
            to={edit}
            leftSection={<IconPencil size={16} aria-hidden />}
          >
            Edit
          </Button>
          <Button leftSection={<IconPlayerPlay size={16} aria-hidden />} onClick={() => setDeed("enqueue")}>
            Enqueue
          </Button>
        </>
      )}
      {!inRow && !draft && (
        <Button
          variant="default"
          leftSection={<IconCopyPlus size={16} aria-hidden />}
          loading={clone.isPending}
          onClick={() => clone.mutate()}
        >
          Clone
        </Button>
      )}
      {!inRow && allows(task, "abort") && (
        <Button
          variant="default"
          leftSection={<IconPlayerStop size={16} aria-hidden />}
          onClick={() => setDeed("abort")}
        >
          Abort
        </Button>
      )}
      {(inRow || allows(task, "delete")) && (
        <Menu returnFocus={!deed}>
          <Menu.Target>
            <ActionIcon
              variant={inRow ? "subtle" : "default"}
              color="gray"
              size={inRow ? 26 : 36}
              display="flex"
              loading={clone.isPending && (inRow || draft)}
              aria-label={inRow ? `Actions for ${task.name}` : "More actions"}
            >
              <IconDots size={16} />
            </ActionIcon>
          </Menu.Target>
          <Menu.Dropdown miw={160}>
            {inRow && item("enqueue", "Enqueue", IconPlayerPlay)}
            {inRow && draft && (
              <Menu.Item component={Link} to={edit} leftSection={<IconPencil size={16} aria-hidden />}>
                Edit
              </Menu.Item>
            )}
            {(inRow || draft) && (
              <Menu.Item leftSection={<IconCopyPlus size={16} aria-hidden />} onClick={() => clone.mutate()}>
                Clone
              </Menu.Item>
            )}
            {inRow && item("abort", "Abort", IconPlayerStop)}
            {item("reset", "Reset to a draft", IconRestore)}
            {item("delete", "Delete", IconTrash)}
          </Menu.Dropdown>
        </Menu>
      )}
      {deed && (
        <TaskDialog
          deed={deed}
          tasks={[task]}
          queue={task.queue}
          onClose={() => setDeed(null)}
          then={() =>
            deed === "delete" &&
            !inRow &&
            void navigate(withQuery("/tasks", { project: task.project }), { replace: true })
          }
        />
      )}
    </>
  );
}
