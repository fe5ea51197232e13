import { shortId } from "@/ui/format";
import { Name } from "@/ui/Table";

import { useTask } from "./task";

/** Another task, by its name once that is known. */
export function TaskLink({ id }: { id: string }) {
  const { data, error } = useTask(id);
  if (error && !data) return `${shortId(id)} (not available)`;
  return (
    <Name to={`/tasks/${id}`} width={280}>
      {data?.name ?? shortId(id)}
    </Name>
  );
}
