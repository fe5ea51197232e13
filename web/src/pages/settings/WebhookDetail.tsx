import { Anchor, Button, Menu, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { Link } from "react-router";

import { answer, api, newId } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import { ActionDialog, useAction } from "@/ui/actions";
import { useQueryState } from "@/ui/address";
import { Facts } from "@/ui/Facts";
import { moment, plural, sentence } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { MoreActions } from "@/ui/MoreActions";
import { Notice, Prose } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Tags } from "@/ui/Table";
import { Ago, useClock } from "@/ui/Time";

import { Deliveries } from "./Deliveries";
import { FORMATS, RotateDialog, WebhookDialog, type Webhook } from "./WebhookDialogs";

export function WebhookStatus({ webhook: { enabled, failing_since } }: { webhook: Webhook }) {
  if (!enabled) return <Status status="paused" />;
  return failing_since ? <Status status="failing" tone="bad" /> : <Status status="active" />;
}

export function WebhookDetail({ id }: { id: string }) {
  const { mayChange } = useMe();
  const found = useLive({
    key: ["webhook", id],
    on: { access: true },
    every: 3000,
    read: (signal) =>
      answer(api.GET("/api/v1/webhooks/{webhook_id}", { params: { path: { webhook_id: id } }, signal })),
  });
  return (
    <>
      <Anchor component={Link} to="/settings/webhooks" size="sm" mr="auto">
        ← All webhooks
      </Anchor>
      <Loaded query={found}>
        {(webhook) => (
          <>
            <Section
              title={webhook.label || webhook.url}
              actions={mayChange && <Actions webhook={webhook} />}
            >
              <Standing webhook={webhook} />
            </Section>
            <Deliveries webhook={webhook} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Standing({ webhook }: { webhook: Webhook }) {
  const { types, projects, disabled_reason, failing_since, paused_until, old_secret_expires_at, pending } =
    webhook;
  const ahead = (time: string | null) => (now: number) =>
    time && Date.parse(time) > now ? `Until ${moment(time)}` : "";
  const [heldBack, oldSecretSigns] = [useClock(ahead(paused_until)), useClock(ahead(old_secret_expires_at))];
  return (
    <Stack>
      {disabled_reason ? (
        <Notice tone="quiet" title={<Prose text={sentence(`it is paused: ${disabled_reason}`)} />}>
          Events from now on are not queued. What was waiting is sent once it is resumed.
        </Notice>
      ) : (
        failing_since && <Notice tone="bad" title={`Every try since ${moment(failing_since)} has failed.`} />
      )}
      <Facts
        rows={[
          ["Status", <WebhookStatus key="status" webhook={webhook} />],
          ["URL", webhook.url],
          ["Events", types.length ? <Tags tags={types} /> : "All"],
          ["Projects", projects.length ? <Tags tags={projects} /> : "All"],
          ["Format", FORMATS[webhook.format]],
          ["Waiting", pending > 0 && plural(pending, "delivery", "deliveries")],
          ["Held back", heldBack && `${heldBack}, as the receiver asked`],
          ["The old secret signs too", oldSecretSigns],
          [
            "Made",
            <span key="made">
              <Ago time={webhook.created_at} /> by {webhook.user}
            </span>,
          ],
        ]}
      />
    </Stack>
  );
}

function Actions({ webhook }: { webhook: Webhook }) {
  const [, change] = useQueryState();
  const [asked, ask] = useState<"edit" | "rotate" | "delete" | null>(null);
  const params = { path: { webhook_id: webhook.id } };
  const ping = useAction(
    () => answer(api.POST("/api/v1/webhooks/{webhook_id}/ping", { params, body: { id: newId() } })),
    {
      then: (delivery) => change({ delivery: delivery.id }),
    },
  );
  const enable = useAction((enabled: boolean) =>
    api.PATCH("/api/v1/webhooks/{webhook_id}", { params, body: { enabled } }),
  );
  const onClose = () => ask(null);
  return (
    <>
      {webhook.enabled && (
        <Button variant="default" onClick={() => ping.isPending || ping.mutate()}>
          Send a test event
        </Button>
      )}
      <Button variant="default" onClick={() => enable.mutate(!webhook.enabled)}>
        {webhook.enabled ? "Pause" : "Resume"}
      </Button>
      <Button variant="default" onClick={() => ask("edit")}>
        Edit
      </Button>
      <MoreActions>
        <Menu.Item onClick={() => ask("rotate")}>Rotate the secret</Menu.Item>
        <Menu.Item color="red" onClick={() => ask("delete")}>
          Delete
        </Menu.Item>
      </MoreActions>
      {asked === "edit" && <WebhookDialog webhook={webhook} onClose={onClose} />}
      {asked === "rotate" && <RotateDialog webhook={webhook} onClose={onClose} />}
      {asked === "delete" && (
        <ActionDialog
          danger
          title="Delete this webhook?"
          verb="Delete webhook"
          done="The webhook was deleted."
          act={() => api.DELETE("/api/v1/webhooks/{webhook_id}", { params })}
          then={() => change({ webhook: null, delivery: null, status: null })}
          onClose={onClose}
        >
          <Text>Its log goes with it, and so do the deliveries that still wait.</Text>
        </ActionDialog>
      )}
    </>
  );
}
