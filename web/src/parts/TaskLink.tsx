import { ApiError } from "@/api/errors";
import { useTask } from "@/pages/task/task";
import { shortId } from "@/ui/format";
import { Name } from "@/ui/Table";

/** A task of which only the id is known, by its name once that is read. */
export function TaskLink({ id, width = 280 }: { id: string; width?: number }) {
  const { data, error } = useTask(id);
  if (error instanceof ApiError && error.status === 404) return `${shortId(id)} (deleted)`;
  return (
    <Name to={`/tasks/${id}`} width={width}>
      {data?.name ?? shortId(id)}
    </Name>
  );
}
