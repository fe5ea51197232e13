import { Button, Code, Stack, Text, TextInput } from "@mantine/core";
import { useState } from "react";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useAction } from "@/ui/actions";
import { ErrorNotice, Notice } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";

/** No address fills in the code: one click on a stranger's link would give their terminal a token. */
export default function LoginPage() {
  const me = useMe();
  const [code, setCode] = useState("");
  const approve = useAction(() => answer(api.POST("/api/v1/logins/approvals", { body: { code } })), {
    inline: true,
  });
  return (
    <Page title="Log in a terminal">
      <Section>
        {approve.isSuccess ? (
          <Notice tone="good" title="Your terminal is logged in">
            Its token is under Settings, where you can revoke it.
          </Notice>
        ) : (
          <Stack
            component="form"
            maw={520}
            align="flex-start"
            onSubmit={(event) => {
              event.preventDefault();
              approve.mutate();
            }}
          >
            <Text>
              The terminal will act for 30 days as <b>{me.name}</b>, {me.operator ? "operator" : me.role} in
              the team <b>{me.team}</b>.
            </Text>
            <Notice tone="busy">
              <span>
                Enter only a code that your own <Code>crossdock login</Code> shows, never one that someone
                sent you.
              </span>
            </Notice>
            <TextInput
              label="Code"
              placeholder="XXXX-XXXX"
              required
              withAsterisk={false}
              autoComplete="off"
              maxLength={64}
              value={code}
              onChange={(event) => setCode(event.currentTarget.value)}
            />
            <ErrorNotice error={approve.error} />
            <Button type="submit" loading={approve.isPending}>
              Log it in
            </Button>
          </Stack>
        )}
      </Section>
    </Page>
  );
}
