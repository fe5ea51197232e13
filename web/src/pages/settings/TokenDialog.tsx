import { Checkbox, Code, Select, Text, TextInput } from "@mantine/core";
import { useState } from "react";

import { answer, api, newId } from "@/api/client";
import { useMe } from "@/api/me";
import type { Got } from "@/api/types";
import { ShownOnce } from "@/parts/ShownOnce";
import { ActionDialog } from "@/ui/actions";

import { ROLES, type Role } from "./roles";

const LIVES = [
  { value: "7d", label: "In 7 days" },
  { value: "30d", label: "In 30 days" },
  { value: "90d", label: "In 90 days" },
  { value: "365d", label: "In a year" },
  { value: "", label: "Never" },
];

interface Props {
  team: string;
  /** Whose token it is. With none, a member is added. */
  user?: string;
  /** A newcomer cannot have one of these names, or that member's role would change. */
  members?: string[];
  onClose: () => void;
}

export function TokenDialog({ team, user, members = [], onClose }: Props) {
  const me = useMe();
  const [id] = useState(newId);
  const [form, setForm] = useState({
    name: "",
    role: "member" as Role,
    label: "",
    life: "90d",
    operator: false,
  });
  const [issued, setIssued] = useState<Got<"IssuedToken"> | null>(null);
  const edit = (changes: Partial<typeof form>) => setForm({ ...form, ...changes });
  const name = user ?? form.name.trim();
  if (issued) {
    return (
      <ShownOnce
        title={`The token for ${issued.user}`}
        what="the token"
        secret={issued.token}
        onClose={onClose}
      >
        <Text size="sm">
          It signs in at <Code>{location.origin}</Code>. For the command line and scripts, set{" "}
          <Code>CROSSDOCK_URL</Code> to that address and <Code>CROSSDOCK_TOKEN</Code> to the token.
        </Text>
      </ShownOnce>
    );
  }
  const fault =
    (!user && members.includes(name) && `${name} is a member already.`) ||
    (name &&
      !/^[\p{L}\p{N}_][\p{L}\p{N}_.@+-]*$/u.test(name) &&
      "Use letters, digits and . _ @ + -, with no spaces.");
  return (
    <ActionDialog
      title={user ? `Make a token for ${user}` : `Add a member to ${team}`}
      verb={user ? "Make token" : "Add member"}
      disabled={!user && Boolean(fault)}
      act={() => {
        const { label, operator, role, life } = form;
        const body = {
          id,
          team,
          user: name,
          label,
          operator,
          role: user ? null : role,
          expires_in: life || null,
        };
        return answer(api.POST("/api/v1/tokens", { body }));
      }}
      then={setIssued}
      stays
      onClose={onClose}
    >
      {!user && (
        <>
          <TextInput
            label="User name"
            required
            data-autofocus
            maxLength={128}
            value={form.name}
            error={fault}
            onChange={(event) => edit({ name: event.currentTarget.value })}
          />
          <Select
            label="Role"
            description={ROLES[form.role]}
            data={Object.keys(ROLES)}
            value={form.role}
            onChange={(role) => edit({ role: role as Role })}
            allowDeselect={false}
          />
        </>
      )}
      <TextInput
        label="Label"
        description="What the token is for, to tell it from others."
        placeholder="Laptop"
        data-autofocus={user && true}
        maxLength={4096}
        value={form.label}
        onChange={(event) => edit({ label: event.currentTarget.value })}
      />
      <Select
        label="Expires"
        data={LIVES}
        value={form.life}
        onChange={(life) => edit({ life: life ?? "" })}
        allowDeselect={false}
      />
      {me.operator && (
        <Checkbox
          label="An operator's token"
          description="It may also apply the set-up file, and manage every team's members and tokens."
          checked={form.operator}
          onChange={() => edit({ operator: !form.operator })}
        />
      )}
    </ActionDialog>
  );
}
