import { Anchor, Button, Group, Stack, Text, Title } from "@mantine/core";
import { IconSend } from "@tabler/icons-react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive, useLivePages } from "@/api/queries";
import type { Got } from "@/api/types";
import { StatusFilter } from "@/parts/StatusFilter";
import { Dialog, useAction } from "@/ui/actions";
import { useQueryState } from "@/ui/address";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { Facts } from "@/ui/Facts";
import { duration, moment, NONE, plural, sentence, shortId } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { ErrorNotice } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import type { Webhook } from "./WebhookDialogs";

const STATUSES = ["pending", "delivered", "failed"] as const;

const eventName = (type: string) => type.replace(/^crossdock\.|\.v\d+$/g, "");
const outcomeOf = ({ error, status_code }: Got<"DeliveryTry">) =>
  sentence(error ?? `taken, with status ${status_code}`);

export function Deliveries({ webhook }: { webhook: Webhook }) {
  const [query, change] = useQueryState();
  const status = STATUSES.find((each) => each === query.get("status"));
  const selected = query.get("delivery");
  const deliveries = useLivePages({
    key: ["deliveries", webhook.id, status],
    on: { access: true },
    every: 3000,
    keep: true,
    read: (cursor, signal) =>
      answer(
        api.GET("/api/v1/webhooks/{webhook_id}/deliveries", {
          params: {
            path: { webhook_id: webhook.id },
            query: { status, cursor, limit: 50 },
          },
          signal,
        }),
      ),
  });
  return (
    <Section
      flush
      title="Deliveries"
      about="Of the last 7 days, newest first."
      actions={<StatusFilter label="Status of the deliveries" statuses={STATUSES} value={status} />}
    >
      <Loaded query={deliveries}>
        {(rows) => (
          <Table
            label="Deliveries"
            rows={rows}
            idOf={({ id }) => id}
            empty={
              <Empty
                icon={IconSend}
                title={status ? `No ${status} deliveries` : "Nothing has been sent yet"}
              />
            }
            columns={[
              {
                title: "Event",
                cell: ({ id, type }) => (
                  <Anchor component="button" fw={520} onClick={() => change({ delivery: id })}>
                    {eventName(type)}
                  </Anchor>
                ),
              },
              {
                title: "About",
                cell: ({ subject }) => (
                  <Text inherit ff="monospace" title={subject}>
                    {shortId(subject)}
                  </Text>
                ),
              },
              { title: "Status", cell: (delivery) => <Status status={delivery.status} /> },
              { title: "Tries", numeric: true, cell: ({ try_count }) => try_count },
              {
                title: "Last try",
                width: "36%",
                cell: ({ tries }) => (
                  <Text inherit c="dimmed" lineClamp={2}>
                    {tries.length ? outcomeOf(tries.at(-1)!) : NONE}
                  </Text>
                ),
              },
              { title: "Queued", cell: ({ queued_at }) => <Ago time={queued_at} /> },
            ]}
          />
        )}
      </Loaded>
      <More query={deliveries} />
      {selected && (
        <Dialog title="Delivery" size="xl" onClose={() => change({ delivery: null })}>
          <Delivery webhook={webhook} id={selected} />
        </Dialog>
      )}
    </Section>
  );
}

function Delivery({ webhook, id }: { webhook: Webhook; id: string }) {
  const { mayChange } = useMe();
  const params = { path: { webhook_id: webhook.id, delivery_id: id } };
  const delivery = useLive({
    key: ["delivery", params],
    on: { access: true },
    every: 1000,
    read: (signal) =>
      answer(api.GET("/api/v1/webhooks/{webhook_id}/deliveries/{delivery_id}", { params, signal })),
  });
  const body = useLive({
    key: ["delivery body", params, webhook.format],
    read: (signal) =>
      answer(api.GET("/api/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/body", { params, signal })),
  });
  const redeliver = useAction(
    () => api.POST("/api/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver", { params }),
    { inline: true },
  );
  return (
    <Loaded query={delivery}>
      {({ id, type, status, tries, try_count, next_try_at }) => (
        <Stack>
          <Group justify="space-between" align="flex-start" wrap="nowrap">
            <Facts
              rows={[
                ["Event", eventName(type)],
                ["Id", id],
                ["Status", <Status key="status" status={status} />],
                [
                  "Next try",
                  status === "pending" &&
                    (next_try_at ? moment(next_try_at) : "After an earlier event about the same thing"),
                ],
              ]}
            />
            {mayChange && webhook.enabled && (
              <Button
                variant="default"
                flex="none"
                disabled={status === "pending"}
                onClick={() => redeliver.mutate()}
              >
                Redeliver
              </Button>
            )}
          </Group>
          <ErrorNotice error={redeliver.error} />
          <Section
            flush
            title={plural(try_count, "try", "tries")}
            about={try_count > tries.length && `The last ${tries.length} are kept.`}
          >
            <Table
              label="Tries"
              rows={[...tries].reverse()}
              idOf={({ started_at }) => started_at}
              columns={[
                { title: "When", width: 220, cell: ({ started_at }) => moment(started_at) },
                { title: "Took", numeric: true, width: 80, cell: ({ seconds }) => duration(seconds) },
                {
                  title: "Outcome",
                  cell: (tried) => (
                    <>
                      <Text inherit c={tried.error ? "var(--bad)" : "var(--good)"}>
                        {outcomeOf(tried)}
                      </Text>
                      <Text size="xs" c="dimmed" ff="monospace" style={{ overflowWrap: "anywhere" }}>
                        {tried.answer}
                      </Text>
                    </>
                  ),
                },
              ]}
            />
          </Section>
          <Title order={2}>Payload</Title>
          <Loaded query={body}>
            {({ text }) => (
              <Snippet text={JSON.stringify(JSON.parse(text), null, 2)} what="the payload" height={320} />
            )}
          </Loaded>
        </Stack>
      )}
    </Loaded>
  );
}
