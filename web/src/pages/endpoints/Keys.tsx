import { Button, Checkbox, Group, Select, Text, TextInput } from "@mantine/core";
import { IconKey } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api, everyItem, newId } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { typed, type Schema, type Values } from "@/pages/apps/fields";
import { SchemaFields } from "@/pages/apps/SchemaFields";
import { ShownOnce } from "@/parts/ShownOnce";
import { ActionDialog } from "@/ui/actions";
import { Empty } from "@/ui/Empty";
import { count, plural, shortId } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import type { Endpoint } from "./reading";

type Key = Got<"Key">;

const LIMIT = { type: "integer", minimum: 1, maximum: 1e9, default: "No limit" } as const;
const LIMITS = {
  requests_per_minute: { ...LIMIT, title: "Requests a minute" },
  tokens_per_minute: { ...LIMIT, title: "Tokens a minute" },
  concurrent_requests: { ...LIMIT, title: "Requests at once" },
} satisfies Schema;
const LIMIT_NAMES = Object.keys(LIMITS) as (keyof typeof LIMITS)[];
const LIVES = [
  ...[1, 7, 30, 90, 365].map((days) => ({ value: `${days}d`, label: `In ${plural(days, "day")}` })),
  { value: "never", label: "Never" },
];

const limitsOf = (key: Key) =>
  LIMIT_NAMES.flatMap((name) =>
    key[name] ? [`${count(key[name])} ${LIMITS[name].title.toLowerCase()}`] : [],
  );
const reachOf = (key: Key) =>
  key.all_endpoints ? "All endpoints" : key.endpoints.map(({ name }) => name).join(", ");

export function Keys({ endpoint }: { endpoint: Endpoint }) {
  const { mayChange } = useMe();
  const [open, setOpen] = useState<
    "make" | { edit: Key } | { revoke: Key } | { issued: Got<"IssuedKey"> } | null
  >(null);
  const keys = useLive({
    key: ["keys"],
    on: { key: true },
    read: (signal) =>
      everyItem((cursor) =>
        answer(api.GET("/api/v1/keys", { params: { query: { limit: 500, cursor } }, signal })),
      ),
  });
  const onClose = () => setOpen(null);
  const about = open === "make" ? null : open;
  return (
    <Section
      title="Keys"
      about="A key lets an application call this endpoint, within limits, and do nothing else."
      actions={mayChange && <Button onClick={() => setOpen("make")}>Make a key</Button>}
      flush
    >
      <Loaded query={keys}>
        {(all) => (
          <Table
            label="Keys"
            rows={all.filter(
              (key) => key.all_endpoints || key.endpoints.some(({ id }) => id === endpoint.id),
            )}
            idOf={(key) => key.id}
            empty={
              <Empty
                icon={IconKey}
                title="No key can call it yet"
                about="Give each application a key of its own, to count and limit its requests."
              />
            }
            columns={[
              {
                title: "Name",
                cell: (key) => (
                  <>
                    <Text inherit fw={520} maw={220}>
                      {key.name}
                    </Text>
                    <Text size="xs" c="dimmed" ff="monospace">
                      cda_{shortId(key.id)}_…
                    </Text>
                  </>
                ),
              },
              {
                title: "May call",
                cell: (key) => (
                  <Text inherit lineClamp={2} maw={180}>
                    {reachOf(key)}
                  </Text>
                ),
              },
              {
                title: "Limits",
                cell: (key) =>
                  limitsOf(key).length
                    ? limitsOf(key).map((limit) => <div key={limit}>{limit}</div>)
                    : "None",
              },
              {
                title: "Expires",
                cell: ({ expires_at }) =>
                  !expires_at ? (
                    "Never"
                  ) : new Date(expires_at) < new Date() ? (
                    <Status status="expired" tone="bad" />
                  ) : (
                    <Ago time={expires_at} />
                  ),
              },
              {
                title: "Made",
                cell: (key) => (
                  <>
                    <Ago time={key.created_at} /> by {key.created_by}
                  </>
                ),
              },
              mayChange && {
                title: "Actions",
                head: null,
                cell: (key) => (
                  <Group gap="xs" justify="flex-end" wrap="nowrap">
                    <Button
                      variant="default"
                      size="xs"
                      aria-label={`Edit ${key.name}`}
                      onClick={() => setOpen({ edit: key })}
                    >
                      Edit
                    </Button>
                    <Button
                      variant="default"
                      size="xs"
                      aria-label={`Revoke ${key.name}`}
                      onClick={() => setOpen({ revoke: key })}
                    >
                      Revoke
                    </Button>
                  </Group>
                ),
              },
            ]}
          />
        )}
      </Loaded>
      {open === "make" && (
        <MakeKey endpoint={endpoint} onClose={onClose} onMade={(issued) => setOpen({ issued })} />
      )}
      {about && "edit" in about && <EditKey edited={about.edit} onClose={onClose} />}
      {about && "revoke" in about && (
        <ActionDialog
          title={`Revoke ${about.revoke.name}?`}
          verb="Revoke"
          danger
          onClose={onClose}
          act={() =>
            api.POST("/api/v1/keys/{key_id}/revoke", { params: { path: { key_id: about.revoke.id } } })
          }
        >
          <Text size="sm">
            It stops working for good, wherever it may call: {reachOf(about.revoke)}. Requests that were let
            in run to their end.
          </Text>
        </ActionDialog>
      )}
      {about && "issued" in about && (
        <ShownOnce
          title={`The key ${about.issued.name}`}
          what="the key"
          secret={about.issued.secret}
          onClose={onClose}
        />
      )}
    </Section>
  );
}

function MakeKey({
  endpoint,
  onClose,
  onMade,
}: {
  endpoint: Endpoint;
  onClose: () => void;
  onMade: (key: Got<"IssuedKey">) => void;
}) {
  const [id] = useState(newId);
  const [name, setName] = useState("");
  const [life, setLife] = useState("90d");
  const [all, setAll] = useState(false);
  const [limits, setLimits] = useState<Values>({});
  const body = {
    id,
    name: name.trim(),
    all_endpoints: all,
    endpoints: all ? [] : [endpoint.id],
    expires_in: life === "never" ? null : life,
    ...typed(LIMITS, limits),
  };
  return (
    <ActionDialog
      title="Make a key"
      verb="Make key"
      size="lg"
      onClose={onClose}
      then={onMade}
      stays
      act={() => answer(api.POST("/api/v1/keys", { body }))}
    >
      <Group grow align="flex-start">
        <TextInput
          label="Name"
          placeholder="support-bot"
          required
          withAsterisk={false}
          value={name}
          onChange={(event) => setName(event.currentTarget.value)}
          data-autofocus
        />
        <Select
          label="Expires"
          allowDeselect={false}
          data={LIVES}
          value={life}
          onChange={(chosen) => setLife(chosen!)}
        />
      </Group>
      <SchemaFields schema={LIMITS} values={limits} onChange={setLimits} columns={3} />
      <Checkbox
        label="It may call all of the team's endpoints, future ones too"
        checked={all}
        onChange={(event) => setAll(event.currentTarget.checked)}
      />
    </ActionDialog>
  );
}

function EditKey({ edited, onClose }: { edited: Key; onClose: () => void }) {
  const [life, setLife] = useState("kept");
  const [limits, setLimits] = useState<Values>(
    Object.fromEntries(LIMIT_NAMES.map((name) => [name, String(edited[name] ?? "")])),
  );
  const body = {
    ...Object.fromEntries(LIMIT_NAMES.map((name) => [name, null])),
    ...typed(LIMITS, limits),
    ...(life !== "kept" && { expires_in: life === "never" ? null : life }),
  };
  return (
    <ActionDialog
      title={`Edit ${edited.name}`}
      verb="Save"
      size="lg"
      onClose={onClose}
      act={() => api.PATCH("/api/v1/keys/{key_id}", { params: { path: { key_id: edited.id } }, body })}
    >
      <SchemaFields schema={LIMITS} values={limits} onChange={setLimits} columns={3} />
      <Select
        label="Expires"
        allowDeselect={false}
        data={[{ value: "kept", label: "As before" }, ...LIVES]}
        value={life}
        onChange={(chosen) => setLife(chosen!)}
      />
    </ActionDialog>
  );
}
