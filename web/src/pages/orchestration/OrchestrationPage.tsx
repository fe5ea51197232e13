import type { ComponentType } from "react";
import { Navigate, useParams } from "react-router";

import { useMe } from "@/api/me";
import { NoSuchPage } from "@/shell/Broken";
import { Page } from "@/ui/Page";
import { RouteTabs } from "@/ui/RouteTabs";

import { Clusters } from "./Clusters";
import { Queues } from "./Queues";
import { Teams } from "./Teams";
import { TimeSpanPicker } from "./timeline";
import { Usage } from "./Usage";

const TABS: Record<string, ComponentType> = { Clusters, Teams, Queues, Usage };

export default function OrchestrationPage() {
  const { tab } = useParams();
  const me = useMe();
  if (!tab) return <Navigate to="/orchestration/clusters" replace />;
  const Tab = Object.entries(TABS).find(([label]) => label.toLowerCase() === tab)?.[1];
  if (!Tab) return <NoSuchPage />;
  return (
    <Page
      title="Orchestration"
      about={
        me.operator
          ? "Every cluster, and how the teams share them."
          : `The clusters that ${me.team} can use, and its share of them.`
      }
      actions={(Tab === Clusters || Tab === Teams) && <TimeSpanPicker />}
    >
      <RouteTabs
        label="Orchestration"
        tabs={Object.keys(TABS).map((label) => ({ label, to: `/orchestration/${label.toLowerCase()}` }))}
      />
      <Tab />
    </Page>
  );
}
