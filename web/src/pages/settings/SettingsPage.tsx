import type { ComponentType } from "react";
import { Navigate, useParams } from "react-router";

import { useMe } from "@/api/me";
import { NoSuchPage } from "@/shell/Broken";
import { Page } from "@/ui/Page";
import { RouteTabs } from "@/ui/RouteTabs";

import { Audit } from "./Audit";
import { Members } from "./Members";
import { Policy } from "./Policy";
import { Secrets } from "./Secrets";
import { Tokens } from "./Tokens";
import { Webhooks } from "./Webhooks";

const TABS: Record<string, ComponentType> = { Tokens, Secrets, Webhooks, Members, Policy, Audit };

export default function SettingsPage() {
  const { tab } = useParams();
  const me = useMe();
  if (!tab) return <Navigate to="/settings/tokens" replace />;
  const Tab = Object.entries(TABS).find(([label]) => label.toLowerCase() === tab)?.[1];
  if (!Tab) return <NoSuchPage />;
  return (
    <Page
      title="Settings"
      about={`You are ${me.name}, ${me.isAdmin ? "an" : "a"} ${me.role} of the team ${me.team}${me.operator ? ", and an operator" : ""}.`}
    >
      <RouteTabs
        label="Settings"
        tabs={Object.keys(TABS)
          .filter((label) => me.isAdmin || label !== "Audit")
          .map((label) => ({ label, to: `/settings/${label.toLowerCase()}` }))}
      />
      <Tab />
    </Page>
  );
}
