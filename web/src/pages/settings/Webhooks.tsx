import { Button, Text } from "@mantine/core";
import { IconWebhook } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import { useQueryState, withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { count } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Name, Table, Tags } from "@/ui/Table";

import { WebhookDetail, WebhookStatus } from "./WebhookDetail";
import { WebhookDialog } from "./WebhookDialogs";

export function Webhooks() {
  const [query] = useQueryState();
  const id = query.get("webhook");
  return id ? <WebhookDetail key={id} id={id} /> : <WebhookList />;
}

function WebhookList() {
  const { mayChange } = useMe();
  const [making, setMaking] = useState(false);
  const webhooks = useLive({
    key: ["webhooks"],
    on: { access: true },
    every: 5000,
    // A team has at most 20, which is less than a page.
    read: async (signal) => (await answer(api.GET("/api/v1/webhooks", { signal }))).items,
  });
  return (
    <Section
      flush
      title="Webhooks"
      about="Each posts the team's events to a URL, such as a CI server's or a Slack channel's."
      actions={mayChange && <Button onClick={() => setMaking(true)}>Add a webhook</Button>}
    >
      <Loaded query={webhooks}>
        {(rows) => (
          <Table
            label="Webhooks"
            rows={rows}
            idOf={({ id }) => id}
            empty={
              <Empty
                icon={IconWebhook}
                title="No webhooks yet"
                about="Add one to hear when a task fails or a model is ready."
              />
            }
            columns={[
              {
                title: "Webhook",
                cell: ({ id, label, url }) => (
                  <>
                    <Name to={withQuery("/settings/webhooks", { webhook: id })} width={300}>
                      {label || url}
                    </Name>
                    <Text size="xs" c="dimmed" truncate maw={300}>
                      {label && url}
                    </Text>
                  </>
                ),
              },
              { title: "Status", cell: (webhook) => <WebhookStatus webhook={webhook} /> },
              { title: "Events", cell: ({ types }) => (types.length ? <Tags tags={types} /> : "All") },
              {
                title: "Projects",
                cell: ({ projects }) => (projects.length ? <Tags tags={projects} /> : "All"),
              },
              { title: "Waiting", numeric: true, cell: ({ pending }) => count(pending) },
            ]}
          />
        )}
      </Loaded>
      {making && <WebhookDialog onClose={() => setMaking(false)} />}
    </Section>
  );
}
