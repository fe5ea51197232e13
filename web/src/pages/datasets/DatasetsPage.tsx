import { Page } from "@/ui/Page";

export default function DatasetsPage() {
  return <Page title="Datasets" />;
}
