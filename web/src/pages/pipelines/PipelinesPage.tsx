import { Page } from "@/ui/Page";

export default function PipelinesPage() {
  return <Page title="Pipelines" />;
}
