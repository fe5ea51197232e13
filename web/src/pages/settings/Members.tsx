import { Avatar, Badge, Button, Group, Select, Text } from "@mantine/core";
import { IconUsers } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import { ActionDialog } from "@/ui/actions";
import { Empty } from "@/ui/Empty";
import { Loaded } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";
import { Table } from "@/ui/Table";

import { ROLES, type Role } from "./roles";
import { TeamPicker, useTeamInView } from "./TeamPicker";
import { TokenDialog } from "./TokenDialog";

type Asked =
  { to: "add" } | { to: "issue" | "remove"; user: string } | { to: "set"; user: string; role: Role };

export function Members() {
  const me = useMe();
  const team = useTeamInView();
  const [asked, ask] = useState<Asked | null>(null);
  const members = useLive({
    key: ["members", team],
    on: { access: true },
    read: async (signal) =>
      (await answer(api.GET("/api/v1/members", { params: { query: { team } }, signal }))).items,
  });
  const isMe = (user: string) => user === me.name && team === me.team;
  const about = (user: string) => ({ path: { user }, query: { team } });
  const onClose = () => ask(null);
  return (
    <Section
      flush
      title={`Members of ${team}`}
      about={
        me.isAdmin
          ? "A member's role holds for all their tokens."
          : "An admin adds members and changes roles."
      }
      actions={
        <>
          <TeamPicker />
          {me.isAdmin && <Button onClick={() => ask({ to: "add" })}>Add a member</Button>}
        </>
      }
    >
      <Loaded query={members}>
        {(all) => (
          <Portion items={all}>
            {(shown) => (
              <Table
                label="Members"
                rows={shown}
                idOf={({ user }) => user}
                empty={
                  <Empty
                    icon={IconUsers}
                    title="No members yet"
                    about="Add one, and hand them their token."
                  />
                }
                columns={[
                  {
                    title: "Member",
                    cell: ({ user, from_groups }) => (
                      <Group gap="xs" wrap="nowrap">
                        <Avatar size={26} color="brand" aria-hidden>
                          {[...user][0]?.toUpperCase()}
                        </Avatar>
                        <Text inherit fw={550} truncate maw={220} title={user}>
                          {user}
                        </Text>
                        {isMe(user) && <Badge color="gray">you</Badge>}
                        {from_groups && <Badge color="gray">from groups</Badge>}
                      </Group>
                    ),
                  },
                  {
                    title: "Role",
                    width: 130,
                    cell: ({ user, role, from_groups }) =>
                      me.isAdmin && !from_groups ? (
                        <Select
                          aria-label={`Role of ${user}`}
                          size="xs"
                          data={Object.keys(ROLES)}
                          value={role}
                          allowDeselect={false}
                          onChange={(chosen) =>
                            chosen !== role && ask({ to: "set", user, role: chosen as Role })
                          }
                        />
                      ) : (
                        role
                      ),
                  },
                  {
                    title: "May",
                    cell: ({ role }) => (
                      <Text inherit c="dimmed">
                        {ROLES[role]}
                      </Text>
                    ),
                  },
                  me.isAdmin && {
                    title: "Actions",
                    head: null,
                    cell: ({ user, from_groups }) => (
                      <Group gap="xs" justify="flex-end" wrap="nowrap">
                        <Button
                          variant="default"
                          size="xs"
                          aria-label={`New token for ${user}`}
                          onClick={() => ask({ to: "issue", user })}
                        >
                          New token
                        </Button>
                        <Button
                          variant="default"
                          size="xs"
                          disabled={from_groups}
                          aria-label={`Remove ${user}`}
                          onClick={() => ask({ to: "remove", user })}
                        >
                          Remove
                        </Button>
                      </Group>
                    ),
                  },
                ]}
              />
            )}
          </Portion>
        )}
      </Loaded>
      {asked?.to === "add" && (
        <TokenDialog team={team} members={members.data?.map(({ user }) => user)} onClose={onClose} />
      )}
      {asked?.to === "issue" && <TokenDialog team={team} user={asked.user} onClose={onClose} />}
      {asked?.to === "set" && (
        <ActionDialog
          title={`Make ${asked.user} ${asked.role === "admin" ? "an" : "a"} ${asked.role}?`}
          verb="Change role"
          done="The role was changed."
          act={() =>
            api.PUT("/api/v1/members/{user}", { params: about(asked.user), body: { role: asked.role } })
          }
          onClose={onClose}
        >
          <Text>
            All their tokens follow at once.
            {isMe(asked.user) &&
              !me.operator &&
              " This is you: only another admin or an operator can change it back."}
          </Text>
        </ActionDialog>
      )}
      {asked?.to === "remove" && (
        <ActionDialog
          danger
          title={`Remove ${asked.user} from ${team}?`}
          verb="Remove member"
          done="The member was removed."
          act={() => api.DELETE("/api/v1/members/{user}", { params: about(asked.user) })}
          onClose={onClose}
        >
          <Text>
            Their tokens for this team are revoked, except an operator's. Their tasks, models and keys stay.
            {isMe(asked.user) && !me.operator && " This is you, so you will be signed out."}
          </Text>
        </ActionDialog>
      )}
    </Section>
  );
}
