import { Page } from "@/ui/Page";

export default function SweepPage() {
  return <Page title="Sweep" />;
}
