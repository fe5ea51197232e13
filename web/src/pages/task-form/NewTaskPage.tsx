import { Page } from "@/ui/Page";

export default function NewTaskPage() {
  return <Page title="NewTask" />;
}
