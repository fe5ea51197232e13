import { Page } from "@/ui/Page";

export default function EditTaskPage() {
  return <Page title="EditTask" />;
}
