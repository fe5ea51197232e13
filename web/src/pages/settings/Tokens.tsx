import { Badge, Button, Group, Text } from "@mantine/core";
import { IconKey } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLivePages } from "@/api/queries";
import type { Got } from "@/api/types";
import { ActionDialog } from "@/ui/actions";
import { Empty } from "@/ui/Empty";
import { shortId } from "@/ui/format";
import { Loaded, More } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Table } from "@/ui/Table";
import { Ago, useClock } from "@/ui/Time";

import { TeamPicker, useTeamInView } from "./TeamPicker";
import { TokenDialog } from "./TokenDialog";

type Token = Got<"Token">;

const nameOf = ({ label, id }: Token) => label || shortId(id);

export function Tokens() {
  const me = useMe();
  const team = useTeamInView();
  const [making, setMaking] = useState(false);
  const [revoking, setRevoking] = useState<Token | null>(null);
  const minute = useClock((now) => now - (now % 60_000));
  const tokens = useLivePages({
    key: ["tokens", team],
    on: { access: true },
    read: (cursor, signal) =>
      answer(
        api.GET("/api/v1/tokens", {
          params: { query: { team, cursor } },
          signal,
        }),
      ),
  });
  const statusOf = ({ revoked_at, expires_at }: Token) =>
    revoked_at ? "revoked" : expires_at && Date.parse(expires_at) <= minute ? "expired" : "active";
  const mayRevoke = (token: Token) =>
    statusOf(token) === "active" && (me.operator || !(token.operator || token.cluster));
  return (
    <Section
      flush
      title={me.isAdmin ? "The team's tokens" : "Your tokens"}
      about="A token signs in, and lets the command line and scripts act as its owner."
      actions={
        <>
          <TeamPicker />
          {team === me.team && <Button onClick={() => setMaking(true)}>Make a token</Button>}
        </>
      }
    >
      <Loaded query={tokens}>
        {(rows) => (
          <Table
            label="Tokens"
            rows={rows}
            idOf={({ id }) => id}
            empty={<Empty icon={IconKey} title="No tokens" about="Adding a member makes their first." />}
            columns={[
              {
                title: "Label",
                cell: ({ label }) => (
                  <Text
                    inherit
                    truncate
                    maw={280}
                    fw={label ? 550 : 400}
                    c={label ? undefined : "dimmed"}
                    title={label}
                  >
                    {label || "No label"}
                  </Text>
                ),
              },
              {
                title: "Id",
                cell: ({ id }) => (
                  <Text inherit ff="monospace">
                    {shortId(id)}
                  </Text>
                ),
              },
              {
                title: "Owner",
                cell: ({ user, cluster, operator }) => (
                  <Group gap={6}>
                    {user ?? `the launcher of ${cluster}`}
                    {operator && <Badge color="gray">operator</Badge>}
                  </Group>
                ),
              },
              { title: "Status", cell: (token) => <Status status={statusOf(token)} /> },
              { title: "Made", cell: ({ created_at }) => <Ago time={created_at} /> },
              {
                title: "Ends",
                cell: ({ revoked_at, expires_at }) =>
                  (revoked_at ?? expires_at) ? <Ago time={revoked_at ?? expires_at} /> : "Never",
              },
              {
                title: "Actions",
                head: null,
                numeric: true,
                cell: (token) =>
                  mayRevoke(token) && (
                    <Button
                      variant="default"
                      size="xs"
                      aria-label={`Revoke ${nameOf(token)}`}
                      onClick={() => setRevoking(token)}
                    >
                      Revoke
                    </Button>
                  ),
              },
            ]}
          />
        )}
      </Loaded>
      <More query={tokens} />
      {making && <TokenDialog team={team} user={me.name} onClose={() => setMaking(false)} />}
      {revoking && (
        <ActionDialog
          danger
          title="Revoke this token?"
          verb="Revoke token"
          done="The token was revoked."
          act={() =>
            api.POST("/api/v1/tokens/{token_id}/revoke", {
              params: { path: { token_id: revoking.id }, query: { team } },
            })
          }
          onClose={() => setRevoking(null)}
        >
          <Text style={{ overflowWrap: "anywhere" }}>
            <b>{nameOf(revoking)}</b> stops working at once, and cannot be restored.
            {revoking.user === me.name && " If you signed in with it, you are signed out."}
          </Text>
        </ActionDialog>
      )}
    </Section>
  );
}
