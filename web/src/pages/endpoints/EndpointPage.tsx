import { useParams } from "react-router";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import { Empty } from "@/ui/Empty";
import { Loaded } from "@/ui/Loaded";
import { Page } from "@/ui/Page";
import { RouteTabs } from "@/ui/RouteTabs";
import { Status } from "@/ui/Status";
import { Ago } from "@/ui/Time";

import { Chat } from "./chat/Chat";
import { useConversation } from "./chat/useConversation";
import { EndpointActions } from "./EndpointActions";
import { EndpointJourney } from "./EndpointJourney";
import { Keys } from "./Keys";
import { Notices } from "./Notices";
import { Overview } from "./Overview";
import { modelTitle, type Endpoint } from "./reading";
import { Revisions } from "./Revisions";
import { Traffic } from "./Traffic";

export default function EndpointPage() {
  const path = { endpoint_id: useParams().id! };
  const query = useLive({
    key: ["endpoint page", path.endpoint_id],
    // The address may hold its name, which no hint does.
    on: { endpoint: /^[0-9a-f]{32}$/.test(path.endpoint_id) ? path.endpoint_id : true },
    read: (signal) => answer(api.GET("/api/v1/endpoints/{endpoint_id}", { params: { path }, signal })),
  });
  return <Loaded query={query}>{(endpoint) => <Shown key={endpoint.id} endpoint={endpoint} />}</Loaded>;
}

function Shown({ endpoint }: { endpoint: Endpoint }) {
  const { id, tab: named } = useParams();
  const tab = named ?? "overview";
  const { mayChange } = useMe();
  // Held here, so that it outlasts a look at another tab.
  const conversation = useConversation(endpoint.id);
  const views = new Map([
    ["overview", <Overview endpoint={endpoint} />],
    ["chat", <Chat endpoint={endpoint} conversation={conversation} />],
    ["traffic", <Traffic endpoint={endpoint} />],
    ["keys", <Keys endpoint={endpoint} />],
    ["revisions", <Revisions endpoint={endpoint} />],
    ["journey", <EndpointJourney endpoint={endpoint} />],
  ]);
  const bare = named !== "overview";
  const tabs = [...views.keys()].map((name) => ({
    label: name[0]!.toUpperCase() + name.slice(1),
    to: `/endpoints/${encodeURIComponent(id!)}${name === "overview" && bare ? "" : `/${name}`}`,
  }));
  return (
    <Page
      title={endpoint.name}
      above={[{ label: "Endpoints", to: "/endpoints" }]}
      badges={<Status status={endpoint.status} />}
      about={
        <>
          Serves {modelTitle(endpoint)} with {endpoint.engine.name}. Created{" "}
          <Ago time={endpoint.created_at} /> by {endpoint.user}.
        </>
      }
      actions={mayChange && <EndpointActions endpoint={endpoint} />}
    >
      <RouteTabs label="Endpoint" tabs={tabs} />
      {!(tab === "chat" && conversation.busy) && <Notices endpoint={endpoint} brief={tab !== "overview"} />}
      {views.get(tab) ?? <Empty title="No such tab" about="Choose one above." />}
    </Page>
  );
}
