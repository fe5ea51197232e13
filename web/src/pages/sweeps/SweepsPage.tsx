import { Page } from "@/ui/Page";

export default function SweepsPage() {
  return <Page title="Sweeps" />;
}
