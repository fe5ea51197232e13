import { ActionIcon, Autocomplete, Badge, Button, Group, Menu, Stack, Text } from "@mantine/core";
import { IconDots } from "@tabler/icons-react";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLivePages } from "@/api/queries";
import type { Got } from "@/api/types";
import { useEndpoints } from "@/pages/endpoints/reading";
import { ActionDialog, Dialog } from "@/ui/actions";
import { Loaded, More } from "@/ui/Loaded";
import { Notice } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Name, Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { useAliases } from "./reading";

type Model = Got<"Model">;
type Alias = Got<"AliasMove">;

export function AliasBadges({ aliases }: { aliases: string[] }) {
  return (
    <Group gap={4}>
      {aliases.map((alias) => (
        <Badge key={alias} maw={200} title={alias}>
          @{alias}
        </Badge>
      ))}
    </Group>
  );
}

export function Aliases({ model }: { model: Model }) {
  const { mayChange } = useMe();
  const aliases = useAliases(model.name);
  const [open, setOpen] = useState<
    { dialog: "set"; alias?: Alias } | { dialog: "remove" | "history"; alias: Alias } | null
  >(null);
  const onClose = () => setOpen(null);
  return (
    <Section
      title="Aliases"
      actions={
        mayChange && (
          <Button
            variant="default"
            size="xs"
            disabled={!aliases.data}
            onClick={() => setOpen({ dialog: "set" })}
          >
            Set alias
          </Button>
        )
      }
    >
      <Loaded query={aliases}>
        {(all) => (
          <Stack gap={6}>
            {!all.length && (
              <Text size="sm" c="dimmed">
                An alias, such as @champion, names one version. An endpoint that follows it is updated when it
                moves.
              </Text>
            )}
            {all.map((alias) => (
              <Group key={alias.alias} gap="xs" wrap="nowrap" fz="sm">
                <AliasBadges aliases={[alias.alias]} />
                <Text component="div" inherit flex={1}>
                  {alias.model_id === model.id ? (
                    "This version"
                  ) : (
                    <Name to={`/models/${alias.model_id}`}>{`v${alias.version}`}</Name>
                  )}
                </Text>
                <Menu>
                  <Menu.Target>
                    <ActionIcon variant="subtle" color="gray" aria-label={`Actions for @${alias.alias}`}>
                      <IconDots size={16} />
                    </ActionIcon>
                  </Menu.Target>
                  <Menu.Dropdown>
                    {mayChange && alias.model_id !== model.id && (
                      <Menu.Item onClick={() => setOpen({ dialog: "set", alias })}>
                        Move to this version
                      </Menu.Item>
                    )}
                    <Menu.Item onClick={() => setOpen({ dialog: "history", alias })}>History</Menu.Item>
                    {mayChange && (
                      <Menu.Item color="red" onClick={() => setOpen({ dialog: "remove", alias })}>
                        Remove
                      </Menu.Item>
                    )}
                  </Menu.Dropdown>
                </Menu>
              </Group>
            ))}
          </Stack>
        )}
      </Loaded>
      {open?.dialog === "set" && (
        <SetAlias
          model={model}
          known={aliases.data ?? []}
          first={open.alias?.alias ?? ""}
          onClose={onClose}
        />
      )}
      {open?.dialog === "remove" && <RemoveAlias alias={open.alias} onClose={onClose} />}
      {open?.dialog === "history" && <History alias={open.alias} onClose={onClose} />}
    </Section>
  );
}

const referenceOf = ({ name, alias }: { name: string; alias: string }) => `${name}@${alias}`;

function useFollowers(reference: string): string {
  const { data: endpoints = [] } = useEndpoints();
  return endpoints
    .filter((endpoint) => [endpoint, ...endpoint.adapters].some((each) => each.follows === reference))
    .map((endpoint) => endpoint.name)
    .join(", ");
}

function SetAlias({
  model,
  known,
  first,
  onClose,
}: {
  model: Model;
  known: Alias[];
  first: string;
  onClose: () => void;
}) {
  const [typed, setTyped] = useState(first);
  const label = typed.trim().replace(/^@/, "").toLowerCase();
  const present = known.find((each) => each.alias === label);
  const moves = present && present.model_id !== model.id;
  const alias = referenceOf({ name: model.name, alias: label });
  const followers = useFollowers(alias);
  const body = { model_id: model.id, expected: present?.model_id ?? "none" };
  return (
    <ActionDialog
      title={`Point an alias at v${model.version}`}
      verb={moves ? "Move alias" : "Set alias"}
      // With an @ in it, the alias would be another name's.
      disabled={!label || label.includes("@")}
      onClose={onClose}
      act={() => answer(api.PUT("/api/v1/aliases/{alias}", { params: { path: { alias } }, body }))}
    >
      <Autocomplete
        label="Alias"
        description="Letters, digits, hyphens and underscores."
        placeholder="champion"
        data={known
          .filter((each) => each.model_id !== model.id && each.alias !== label)
          .map((each) => each.alias)}
        value={typed}
        onChange={setTyped}
        data-autofocus
      />
      {moves && (
        <Text size="sm">
          It moves from v{present.version} to v{model.version}.
        </Text>
      )}
      {followers && present?.model_id !== model.id && (
        <Notice tone="wait">These endpoints follow it, and will be updated: {followers}.</Notice>
      )}
    </ActionDialog>
  );
}

function RemoveAlias({ alias, onClose }: { alias: Alias; onClose: () => void }) {
  const followers = useFollowers(referenceOf(alias));
  const params = { path: { alias: referenceOf(alias) }, query: { expected: alias.model_id } };
  return (
    <ActionDialog
      title={`Remove @${alias.alias}?`}
      verb="Remove"
      danger
      onClose={onClose}
      act={() => api.DELETE("/api/v1/aliases/{alias}", { params })}
    >
      <Text size="sm">The model and the alias's history stay.</Text>
      {followers && (
        <Notice tone="wait">
          These endpoints follow it, and will go on serving v{alias.version}: {followers}.
        </Notice>
      )}
    </ActionDialog>
  );
}

function History({ alias, onClose }: { alias: Alias; onClose: () => void }) {
  const path = { alias: referenceOf(alias) };
  const moves = useLivePages({
    key: ["alias history", path.alias],
    on: { model: true },
    read: (cursor, signal) =>
      answer(
        api.GET("/api/v1/aliases/{alias}/history", {
          params: { path, query: { cursor } },
          signal,
        }),
      ),
  });
  const change = ({ version, previous_version }: Alias) =>
    version === null
      ? `Removed from v${previous_version}`
      : previous_version === null
        ? `Set to v${version}`
        : `Moved from v${previous_version} to v${version}`;
  return (
    <Dialog title={`History of @${alias.alias}`} size="lg" onClose={onClose}>
      <Section flush>
        <Loaded query={moves}>
          {(rows) => (
            <Table
              label="Moves"
              rows={rows}
              idOf={(move) => move.revision}
              columns={[
                { title: "Change", cell: change },
                {
                  title: "By",
                  cell: ({ user, by_task }) =>
                    by_task ? <Name to={`/tasks/${by_task}`}>{`A task of ${user}`}</Name> : user,
                },
                { title: "When", cell: (move) => <Ago time={move.moved_at} /> },
              ]}
            />
          )}
        </Loaded>
        <More query={moves} />
      </Section>
    </Dialog>
  );
}
