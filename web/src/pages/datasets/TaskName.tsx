import { answer, api } from "@/api/client";
import { ApiError } from "@/api/errors";
import { useLive } from "@/api/queries";
import { shortId } from "@/ui/format";
import { Name } from "@/ui/Table";

/** A link to a task of which only the id is known. */
export function TaskName({ id, width }: { id: string; width?: number }) {
  const { data: name, error } = useLive({
    key: ["name of task", id],
    read: async (signal) =>
      (await answer(api.GET("/api/v1/tasks/{task_id}", { params: { path: { task_id: id } }, signal }))).name,
  });
  if (error instanceof ApiError && error.status === 404) return `${shortId(id)} (deleted)`;
  return (
    <Name to={`/tasks/${id}`} width={width}>
      {name ?? shortId(id)}
    </Name>
  );
}
