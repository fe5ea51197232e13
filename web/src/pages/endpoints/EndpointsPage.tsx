import { Page } from "@/ui/Page";

export default function EndpointsPage() {
  return <Page title="Endpoints" />;
}
