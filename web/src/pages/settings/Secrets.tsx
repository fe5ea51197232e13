import { Button, Group, Text, Textarea, TextInput } from "@mantine/core";
import { IconLock } from "@tabler/icons-react";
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
import { Ago } from "@/ui/Time";

export function Secrets() {
  const { mayChange } = useMe();
  const [setting, setSetting] = useState<{ name?: string } | null>(null);
  const [deleting, setDeleting] = useState<string | null>(null);
  const secrets = useLive({
    key: ["the team's secrets"],
    on: { access: true },
    every: 10_000,
    read: async (signal) => (await answer(api.GET("/api/v1/secrets", { signal }))).items,
  });
  return (
    <Section
      flush
      title="Secrets"
      about="A task that names one gets it as a variable. Values are never shown here, but any member can run a task that reads one."
      actions={mayChange && <Button onClick={() => setSetting({})}>Add a secret</Button>}
    >
      <Loaded query={secrets}>
        {(all) => (
          <Portion items={all}>
            {(shown) => (
              <Table
                label="Secrets"
                rows={shown}
                idOf={({ name }) => name}
                empty={
                  <Empty
                    icon={IconLock}
                    title="No secrets yet"
                    about="Keep a model hub's token or a private repository's key here."
                  />
                }
                columns={[
                  {
                    title: "Name",
                    cell: ({ name }) => (
                      <Text inherit ff="monospace" fw={550} truncate maw={440} title={name}>
                        {name}
                      </Text>
                    ),
                  },
                  { title: "Set by", cell: ({ updated_by }) => updated_by },
                  { title: "Set", cell: ({ updated_at }) => <Ago time={updated_at} /> },
                  mayChange && {
                    title: "Actions",
                    head: null,
                    cell: ({ name }) => (
                      <Group gap="xs" justify="flex-end" wrap="nowrap">
                        <Button
                          variant="default"
                          size="xs"
                          aria-label={`Replace ${name}`}
                          onClick={() => setSetting({ name })}
                        >
                          Replace
                        </Button>
                        <Button
                          variant="default"
                          size="xs"
                          aria-label={`Delete ${name}`}
                          onClick={() => setDeleting(name)}
                        >
                          Delete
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
      {setting && (
        <SecretDialog
          replaced={setting.name}
          taken={secrets.data?.map(({ name }) => name) ?? []}
          onClose={() => setSetting(null)}
        />
      )}
      {deleting && (
        <ActionDialog
          danger
          title="Delete this secret?"
          verb="Delete secret"
          done="The secret was deleted."
          act={() => api.DELETE("/api/v1/secrets/{name}", { params: { path: { name: deleting } } })}
          onClose={() => setDeleting(null)}
        >
          <Text style={{ overflowWrap: "anywhere" }}>
            A task that names <b>{deleting}</b> cannot start until it is set again. Its value cannot be
            recovered.
          </Text>
        </ActionDialog>
      )}
    </Section>
  );
}

function SecretDialog({
  replaced,
  taken,
  onClose,
}: {
  replaced?: string;
  taken: string[];
  onClose: () => void;
}) {
  const [typed, setTyped] = useState("");
  const [value, setValue] = useState("");
  const name = replaced ?? typed.trim();
  const malformed = name !== "" && !/^[A-Za-z_]\w*$/.test(name);
  const replaces = taken.includes(name);
  return (
    <ActionDialog
      title={replaced ? "Replace a secret" : "Add a secret"}
      verb={replaces ? "Replace secret" : "Save secret"}
      done="The secret was saved."
      disabled={malformed || !name}
      act={() => api.PUT("/api/v1/secrets/{name}", { params: { path: { name } }, body: { value } })}
      onClose={onClose}
    >
      <TextInput
        label="Name"
        placeholder="HF_TOKEN"
        required
        maxLength={128}
        readOnly={Boolean(replaced)}
        data-autofocus={replaced ? undefined : true}
        value={replaced ?? typed}
        onChange={(event) => setTyped(event.currentTarget.value)}
        description={
          replaces
            ? "Its present value will be lost. Tasks that run keep it."
            : "The variable that a task finds it in."
        }
        error={malformed && "Use letters, digits and underscores, and do not begin with a digit."}
      />
      {/* Not a password field, which would drop the line breaks of a private key. */}
      <Textarea
        label="Value"
        description="Up to 64 KiB. It may have several lines."
        required
        rows={3}
        autoComplete="off"
        spellCheck={false}
        data-autofocus={replaced && true}
        styles={{ input: { WebkitTextSecurity: "disc" } }}
        value={value}
        onChange={(event) => setValue(event.currentTarget.value)}
      />
    </ActionDialog>
  );
}
