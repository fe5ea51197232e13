import { Text } from "@mantine/core";
import type { ReactNode } from "react";

import type { Got } from "@/api/types";
import { Snippet } from "@/ui/Copy";
import { sentence } from "@/ui/format";
import { Notice, Prose } from "@/ui/Notice";

import { withoutCodes } from "./ansi";

const CAUSES: Record<string, string> = {
  exit_code: "The command ended with an error",
  out_of_memory: "It ran out of memory",
  gpu_out_of_memory: "It ran out of GPU memory",
  time_limit: "It reached its time limit",
  preempted: "It was preempted",
  withdrawn: "It was moved to a cluster that had room",
  paused: "It was paused to make room for its own tasks",
  node_lost: "Its node was lost",
  rendezvous: "Its nodes did not find each other in time",
  image: "Its image could not be used",
  code: "Its code or inputs could not be fetched",
  environment: "Its packages could not be installed",
  volume: "A volume could not be used",
  checkpoint: "Its checkpoints could not be used",
  no_output: "It left no model",
  runner: "The node could not start it",
  rejected: "The cluster refused it",
  killed: "Its process was killed",
  lost: "Contact with it was lost",
};

/** Later releases may add causes. */
export const causeInWords = (cause: string) => CAUSES[cause] ?? `It failed: ${cause.replaceAll("_", " ")}`;

interface Props {
  failure: Got<"Failure">;
  /** Whether its last lines start unfolded. */
  open?: boolean;
  /** Links or buttons, below the rest. */
  children?: ReactNode;
}

export function FailureNotice({ failure, open = true, children }: Props) {
  const { cause, message, remedy, rank, node_rank, last_lines } = failure;
  const where = [node_rank !== null && `node ${node_rank}`, rank !== null && `rank ${rank}`].filter(Boolean);
  return (
    <Notice tone="bad" title={causeInWords(cause)}>
      <Text size="sm">
        <Prose text={sentence(withoutCodes(message))} />
        {where.length > 0 && ` It began on ${where.join(", ")}.`}
      </Text>
      {remedy && (
        <Text size="sm">
          <b>Next step:</b> <Prose text={sentence(remedy)} />
        </Text>
      )}
      {last_lines.length > 0 && (
        <details open={open}>
          <Text component="summary" size="sm" fw={500} w="fit-content" py={2} style={{ cursor: "pointer" }}>
            Last lines
          </Text>
          <Snippet text={withoutCodes(last_lines.join("\n"))} what="the last lines" height={200} atEnd />
        </details>
      )}
      {children}
    </Notice>
  );
}
