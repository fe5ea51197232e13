import { Page } from "@/ui/Page";

export default function DatasetPage() {
  return <Page title="Dataset" />;
}
