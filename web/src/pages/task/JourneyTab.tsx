import { Journey } from "@/parts/Journey";

import type { Task } from "./task";

export default function JourneyTab({ task }: { task: Task }) {
  return <Journey taskId={task.id} />;
}
