import { Page } from "@/ui/Page";

export default function DeployPage() {
  return <Page title="Deploy" />;
}
