import { Code, Select, TagsInput, Text, TextInput } from "@mantine/core";
import { useState } from "react";

import { answer, api, newId } from "@/api/client";
import type { Got } from "@/api/types";
import { ShownOnce } from "@/parts/ShownOnce";
import { ActionDialog } from "@/ui/actions";
import { useQueryState } from "@/ui/address";

export type Webhook = Got<"Webhook">;

export const FORMATS = { cloudevents: "The whole event, as JSON", slack: "One line, for Slack" };

/** Suggestions only. Any type of the event catalogue can be typed, and the server refuses an unknown one. */
const USUAL_TYPES = [
  ...["task.started", "task.completed", "task.failed", "task.aborted", "model.registered", "alias.moved"],
  ...["endpoint.activated", "endpoint.failed", "pipeline.completed", "pipeline.failed", "sweep.completed"],
  ...[
    "task",
    "attempt",
    "checkpoint",
    "model",
    "dataset",
    "endpoint",
    "key",
    "pipeline",
    "step",
    "sweep",
    "trial",
  ].map((noun) => `${noun}.*`),
];

const OVERLAPS = [
  { value: "24h", label: "For 24 hours" },
  { value: "1h", label: "For an hour" },
  { value: "7d", label: "For 7 days" },
  { value: "0", label: "Not at all: it has leaked" },
];

/** Edits the webhook, or with none makes one. */
export function WebhookDialog({ webhook, onClose }: { webhook?: Webhook; onClose: () => void }) {
  const [, change] = useQueryState();
  const [id] = useState(newId);
  const { label = "", types = [], projects = [], format = "cloudevents" } = webhook ?? {};
  const blank = { url: "", label, types, projects, format };
  // An edit sends only what was touched, so that it undoes nobody else's.
  const [touched, setTouched] = useState<Partial<typeof blank>>({});
  const form = { ...blank, ...touched };
  const [secret, setSecret] = useState<string | null>(null);
  const edit = (changes: typeof touched) => setTouched((old) => ({ ...old, ...changes }));
  const url = form.url.trim();
  const save = async () => {
    if (!webhook)
      return setSecret((await answer(api.POST("/api/v1/webhooks", { body: { ...form, id, url } }))).secret);
    const params = { path: { webhook_id: webhook.id } };
    await api.PATCH("/api/v1/webhooks/{webhook_id}", { params, body: { ...touched, url: url || undefined } });
  };
  if (secret)
    return <SigningSecret secret={secret} onClose={() => change({ webhook: id }, { replace: false })} />;
  return (
    <ActionDialog
      title={webhook ? "Edit the webhook" : "Add a webhook"}
      verb={webhook ? "Save" : "Add webhook"}
      size="lg"
      act={save}
      stays={!webhook}
      onClose={onClose}
    >
      <TextInput
        label="URL"
        description={
          webhook
            ? `Leave it empty to keep ${webhook.url}`
            : "It is kept as a secret: only its host is shown again. It must be a public address, unless an operator allows others."
        }
        placeholder={webhook ? undefined : "https://ci.example.org/crossdock"}
        required={!webhook}
        data-autofocus
        autoComplete="off"
        spellCheck={false}
        value={form.url}
        onChange={(event) => edit({ url: event.currentTarget.value })}
      />
      <TextInput
        label="Label"
        maxLength={256}
        value={form.label}
        onChange={(event) => edit({ label: event.currentTarget.value })}
      />
      <TagsInput
        label="Events"
        description="Choose some, or type any other and press Enter."
        placeholder={form.types.length ? undefined : "All events"}
        data={USUAL_TYPES}
        value={form.types}
        onChange={(chosen) => edit({ types: chosen })}
      />
      <TagsInput
        label="Projects"
        description="Each with the projects nested in it."
        placeholder={form.projects.length ? undefined : "All projects"}
        splitChars={[]}
        value={form.projects}
        onChange={(chosen) => edit({ projects: chosen })}
      />
      <Select
        label="Format"
        data={Object.entries(FORMATS).map(([value, label]) => ({ value, label }))}
        value={form.format}
        onChange={(chosen) => edit({ format: chosen as Webhook["format"] })}
        allowDeselect={false}
      />
    </ActionDialog>
  );
}

export function RotateDialog({ webhook, onClose }: { webhook: Webhook; onClose: () => void }) {
  const [id] = useState(newId);
  const [overlap, setOverlap] = useState("24h");
  const [secret, setSecret] = useState<string | null>(null);
  if (secret) return <SigningSecret secret={secret} onClose={onClose} />;
  const params = { path: { webhook_id: webhook.id } };
  return (
    <ActionDialog
      title="Rotate the signing secret"
      verb="Rotate secret"
      act={() => answer(api.POST("/api/v1/webhooks/{webhook_id}/rotate", { params, body: { id, overlap } }))}
      then={(issued) => setSecret(issued.secret)}
      stays
      onClose={onClose}
    >
      <Select
        label="The old secret signs too"
        description="So that the receiver can change over at any point in that time."
        data={OVERLAPS}
        value={overlap}
        onChange={(chosen) => chosen && setOverlap(chosen)}
        allowDeselect={false}
      />
    </ActionDialog>
  );
}

function SigningSecret({ secret, onClose }: { secret: string; onClose: () => void }) {
  return (
    <ShownOnce title="The signing secret" what="the secret" secret={secret} onClose={onClose}>
      <Text size="sm">
        With it, a Standard Webhooks library such as Python's <Code>standardwebhooks</Code> checks that a
        request came from Crossdock. Slack does not need it.
      </Text>
    </ShownOnce>
  );
}
