import { Button, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useEffect } from "react";
import { Link, Navigate, useNavigate } from "react-router";

import { ApiError } from "@/api/errors";
import { comeBack, switchTeam } from "@/api/signOn";
import type { Got } from "@/api/types";
import { Loading } from "@/ui/Loaded";
import { ErrorNotice } from "@/ui/Notice";

import { Doorway } from "./Doorway";

/** Where the identity provider sends the browser back to. */
export default function ReturnPage() {
  const navigate = useNavigate();
  const { mutate, data, error, isIdle } = useMutation({ mutationFn: comeBack, gcTime: 0 });
  useEffect(() => {
    if (!location.search) return;
    const query = new URLSearchParams(location.search);
    history.replaceState(history.state, "", location.pathname); // The code leaves the history before it is spent.
    mutate(query);
  }, [mutate]);

  if (error) {
    const known = error instanceof ApiError && error.status === 403;
    return (
      <Doorway title={known ? "No access yet" : "Not signed in"}>
        <ErrorNotice error={error} />
        <Button component={Link} to="/sign-in" variant="default">
          Back to the sign-in page
        </Button>
      </Doorway>
    );
  }
  if (!data) return isIdle && !location.search ? <Navigate to="/sign-in" replace /> : <Loading />;
  if (data.choices.length === 1) return <Navigate to={data.next} replace />;
  return <Choice {...data} onChosen={() => void navigate(data.next, { replace: true })} />;
}

function Choice(props: { team: string; choices: Got<"TeamChoice">[]; onChosen: () => void }) {
  const choose = useMutation({
    mutationFn: async (team: string) => {
      if (team !== props.team) await switchTeam(team);
      props.onChosen();
    },
  });
  return (
    <Doorway title="Choose a team">
      <Text c="dimmed">You can switch later, in the menu under your name.</Text>
      {props.choices.map(({ team, role, operator }) => (
        <Button
          key={team}
          variant={team === props.team ? "filled" : "default"}
          justify="space-between"
          rightSection={<Text size="xs">{operator ? "operator" : role}</Text>}
          disabled={choose.isPending}
          onClick={() => choose.mutate(team)}
        >
          {team}
        </Button>
      ))}
      <ErrorNotice error={choose.error} />
    </Doorway>
  );
}
