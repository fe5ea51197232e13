import { Page } from "@/ui/Page";

export default function OrchestrationPage() {
  return <Page title="Orchestration" />;
}
