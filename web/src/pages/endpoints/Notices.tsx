import { Button, Group, Text } from "@mantine/core";
import { Link } from "react-router";

import { api } from "@/api/client";
import { useMe } from "@/api/me";
import type { Got } from "@/api/types";
import { FailureNotice } from "@/parts/FailureNotice";
import { useAction } from "@/ui/actions";
import { sentence } from "@/ui/format";
import { Notice, Prose } from "@/ui/Notice";
import { Ago, Elapsed } from "@/ui/Time";

import { pathOf, progressOf, type Endpoint } from "./reading";

/** Why it does not serve as it was asked to. `brief` leaves out what does not keep it from answering. */
export function Notices({ endpoint, brief }: { endpoint: Endpoint; brief: boolean }) {
  const { mayChange } = useMe();
  const { status, failure, rollback, follow_problem, updating } = endpoint;
  const retry = useAction(
    () => api.PATCH("/api/v1/endpoints/{endpoint_id}", { ...pathOf(endpoint), body: {} }),
    { done: "Trying again" },
  );
  const waiting = endpoint.replicas.find(
    (replica) => replica.status === "queued" || replica.status === "loading",
  );
  const progress = progressOf(endpoint);
  const title =
    { queued: "Waiting", loading: "Loading" }[status as string] ??
    (updating ? `Updating to revision ${endpoint.revision}` : waiting && !brief && "Adding a replica");
  return (
    <>
      {failure && (!brief || status === "failed") && (
        <FailureNotice failure={failure} open={!brief}>
          <Text size="sm">
            {status === "active" ? "Another replica still serves. " : ""}Crossdock keeps trying, with growing
            pauses.
          </Text>
          <Group gap="xs">
            <ConsoleLink failure={failure} />
            {mayChange && !waiting && (
              <Button
                variant="default"
                size="xs"
                w="fit-content"
                loading={retry.isPending}
                onClick={() => retry.mutate()}
              >
                Try again now
              </Button>
            )}
          </Group>
        </FailureNotice>
      )}
      {title && status !== "stopped" && (
        <Notice
          tone={waiting?.status === "queued" ? "wait" : "busy"}
          title={
            <>
              {title}
              {waiting && (
                <>
                  {" "}
                  for <Elapsed from={waiting.created_at} />
                </>
              )}
            </>
          }
        >
          <Group gap="xs" justify="space-between" wrap="nowrap">
            <Text size="sm">
              <Prose
                text={
                  progress ||
                  (updating
                    ? "The old replicas serve until the new ones do."
                    : "A replica is about to start.")
                }
              />
            </Text>
            {waiting && (
              <Button
                component={Link}
                to={`/tasks/${waiting.task_id}${waiting.status === "queued" ? "" : "/console"}`}
                variant="default"
                size="compact-sm"
                flex="none"
              >
                {waiting.status === "queued" ? "See its task" : "See its console"}
              </Button>
            )}
          </Group>
        </Notice>
      )}
      {status === "stopped" && (
        <Notice tone="quiet" title="Stopped">
          It has no replicas, and refuses requests until it is started. Its URL and keys stay.
        </Notice>
      )}
      {status === "idle" && !brief && (
        <Notice tone="quiet" title="Idle">
          It has freed its room. The next request wakes it, and waits while it loads.
        </Notice>
      )}
      {rollback && !brief && (
        <>
          <Notice
            tone={rollback.failure ? "wait" : "quiet"}
            title={`Revision ${rollback.revision} was rolled back to ${rollback.to_revision}`}
          >
            <Text size="sm">
              {rollback.user
                ? `${rollback.user} asked for that`
                : `The update to ${rollback.model_name} failed`}{" "}
              <Ago time={rollback.rolled_back_at} />.
            </Text>
          </Notice>
          {rollback.failure && (
            <FailureNotice failure={rollback.failure} open={false}>
              <ConsoleLink failure={rollback.failure} />
            </FailureNotice>
          )}
        </>
      )}
      {follow_problem && !brief && (
        <Notice tone="wait" title="It is not following its alias">
          <Prose text={sentence(follow_problem)} />
        </Notice>
      )}
    </>
  );
}

/** A replica that has ended is no longer listed, and only its failure's remedy names its task. */
function ConsoleLink({ failure }: { failure: Got<"Failure"> }) {
  const task = /crossdock task logs ([0-9a-f]+)/.exec(failure.remedy ?? "")?.[1];
  if (!task) return null;
  return (
    <Button component={Link} to={`/tasks/${task}/console`} variant="default" size="xs" w="fit-content">
      See the failed replica's console
    </Button>
  );
}
