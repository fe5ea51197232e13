import { Page } from "@/ui/Page";

export default function WorkbenchPage() {
  return <Page title="Workbench" />;
}
