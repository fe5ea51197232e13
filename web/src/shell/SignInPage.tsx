import { Button, Code, PasswordInput, Stack, Text, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { Link, Navigate, useLocation, useNavigate, useSearchParams } from "react-router";

import { request } from "@/api/client";
import { hasLapsed, setProof, useProof } from "@/api/proof";
import { Loading } from "@/ui/Loaded";
import { ErrorNotice, Notice } from "@/ui/Notice";
import { Section } from "@/ui/Section";

import { Brand } from "./Brand";

async function signIn(body: { link: string } | { token: string }) {
  const response = await request("/api/v1/sign-in", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  setProof(((await response.json()) as { proof: string }).proof);
}

export default function SignInPage() {
  useDocumentTitle("Sign in · Crossdock");
  const signedIn = useProof() !== null;
  const [token, setToken] = useState("");
  const [query] = useSearchParams();
  const { hash, search } = useLocation();
  const navigate = useNavigate();
  const { mutate, isPending, error, variables } = useMutation({ mutationFn: signIn, gcTime: 0 });
  const link = new URLSearchParams(hash.slice(1)).get("link");

  useEffect(() => {
    if (!link || !location.hash) return;
    void navigate({ search }, { replace: true }); // The link leaves the history before it is spent.
    mutate({ link });
  }, [link, search, mutate, navigate]);

  const asked = query.get("next") ?? "";
  const next = /^\/\w/.test(asked) ? asked : "/";
  if (link || (isPending && "link" in variables)) return <Loading />;
  if (signedIn && !error && !isPending) return <Navigate to={next} replace />;
  return (
    <Stack component="main" maw={420} mx="auto" pt="16vh" px="md">
      <Brand />
      <Section>
        <Stack
          component="form"
          p="xs"
          onSubmit={(event) => {
            event.preventDefault();
            mutate({ token: token.trim() });
          }}
        >
          <Title order={1}>Sign in</Title>
          {hasLapsed() && (
            <Notice tone="wait" title="Your sign-in has ended">
              It ran out, its token was revoked, or you left the team.
            </Notice>
          )}
          <Text c="dimmed">
            Run <Code>crossdock ui</Code> for a link that signs you in, or paste a token from one of your
            team's admins.
          </Text>
          <PasswordInput
            label="Token"
            placeholder="cdk_…"
            required
            withAsterisk={false}
            autoComplete="current-password"
            value={token}
            onChange={(event) => setToken(event.currentTarget.value)}
          />
          <ErrorNotice error={error} />
          <Button type="submit" loading={isPending}>
            Sign in
          </Button>
          {signedIn && (
            <Button component={Link} to={next} variant="default">
              Go on as you were signed in
            </Button>
          )}
        </Stack>
      </Section>
    </Stack>
  );
}
