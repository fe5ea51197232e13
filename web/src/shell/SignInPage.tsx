import { Button, Code, Divider, PasswordInput, Stack, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { Link, Navigate, useLocation, useNavigate, useSearchParams } from "react-router";

import { answer, api, request } from "@/api/client";
import { hasLapsed, setProof, useProof } from "@/api/proof";
import { useLive } from "@/api/queries";
import { leaveForProvider } from "@/api/signOn";
import { Loading } from "@/ui/Loaded";
import { ErrorNotice, Notice } from "@/ui/Notice";

import { Doorway } from "./Doorway";

async function signIn(body: { link: string } | { token: string }) {
  const response = await request("/api/v1/sign-in", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  setProof(((await response.json()) as { proof: string }).proof);
}

export default function SignInPage() {
  const signedIn = useProof() !== null;
  const [token, setToken] = useState("");
  const [query] = useSearchParams();
  const { hash, search } = useLocation();
  const navigate = useNavigate();
  const { mutate, isPending, error, variables } = useMutation({ mutationFn: signIn, gcTime: 0 });
  const info = useLive({ key: ["info"], read: (signal) => answer(api.GET("/api/v1/info", { signal })) });
  const provider = info.data?.single_sign_on;
  const leave = useMutation({ mutationFn: leaveForProvider });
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
    <Doorway title="Sign in">
      {hasLapsed() && (
        <Notice tone="wait" title="Your sign-in has ended">
          It ran out, its token was revoked, or you left the team.
        </Notice>
      )}
      {provider && (
        <>
          <Button loading={leave.isPending} onClick={() => leave.mutate(next)}>
            Sign in with {provider}
          </Button>
          <ErrorNotice error={leave.error} />
          <Divider label="or" />
        </>
      )}
      <Stack
        component="form"
        onSubmit={(event) => {
          event.preventDefault();
          mutate({ token: token.trim() });
        }}
      >
        <Text c="dimmed">
          Run <Code>crossdock ui</Code> for a link that signs you in, or paste a token from one of your team's
          admins.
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
        <Button type="submit" variant={provider ? "default" : "filled"} loading={isPending}>
          Sign in
        </Button>
        {signedIn && (
          <Button component={Link} to={next} variant="default">
            Go on as you were signed in
          </Button>
        )}
      </Stack>
    </Doorway>
  );
}
