import { Page } from "@/ui/Page";

export default function EndpointPage() {
  return <Page title="Endpoint" />;
}
