import { Anchor, Text } from "@mantine/core";
import { Link } from "react-router";

import { FailureNotice } from "@/parts/FailureNotice";
import { sentence } from "@/ui/format";
import { Notice, Prose } from "@/ui/Notice";
import { Ago, Elapsed } from "@/ui/Time";

import { currentAttempt, type Task } from "./task";
import { Waiting } from "./Waiting";

const PREPARING: Record<string, string> = {
  image: "Its node is pulling the image",
  start: "Its node is getting ready",
  code: "Fetching its code and data",
  environment: "Installing its packages",
  finish: "Storing its results",
};

/** What the user must know before anything else. With `brief`, details are left out or folded. */
export function Notices({ task, brief }: { task: Task; brief: boolean }) {
  const { status, failure, warnings } = task;
  return (
    <>
      {status === "failed" && failure && (
        <FailureNotice failure={failure} open={!brief}>
          {!brief && (
            <Text size="sm">
              <Anchor component={Link} to={`/tasks/${task.id}/console`}>
                See the whole console
              </Anchor>
            </Text>
          )}
        </FailureNotice>
      )}
      {(status === "queued" || status === "pending") && (
        <Waiting task={task} brief={brief} stage={PREPARING[task.stage ?? ""]} />
      )}
      {status === "running" && <Running task={task} />}
      {status === "aborted" && task.reason && !brief && (
        <Notice tone="quiet" title="It was aborted">
          <Sentence text={task.reason} />
        </Notice>
      )}
      {warnings.length > 0 && (
        <Notice tone="wait" title={warnings.length > 1 ? `${warnings.length} warnings` : "Warning"}>
          {(brief ? warnings.slice(0, 1) : warnings).map((warning, at) => (
            <Sentence key={at} text={warning} />
          ))}
        </Notice>
      )}
    </>
  );
}

function Sentence({ text }: { text: string }) {
  return (
    <Text size="sm">
      <Prose text={sentence(text)} />
    </Text>
  );
}

function Running({ task }: { task: Task }) {
  const attempt = currentAttempt(task);
  const reason = task.reason ?? task.leaving?.reason;
  const by = attempt?.stop_by ?? task.leaving?.by;
  const stage = PREPARING[task.stage ?? ""];
  if (reason)
    return (
      <Notice tone="wait" title={<Prose text={sentence(reason)} />}>
        {by && (
          <Text size="sm">
            It will be stopped <Ago time={by} />, unless it ends before that.
            {attempt?.checkpoint_step != null &&
              ` Its last checkpoint is of step ${attempt.checkpoint_step}.`}
          </Text>
        )}
      </Notice>
    );
  if (!stage || task.stage === "finish") return stage && <Notice tone="busy" title={stage} />;
  return (
    <Notice tone="busy" title={stage}>
      <Text size="sm">
        It has had its node for <Elapsed from={attempt?.started_at} />. The command starts once this is done.
      </Text>
    </Notice>
  );
}
