import { Page } from "@/ui/Page";

export default function AppsPage() {
  return <Page title="Apps" />;
}
