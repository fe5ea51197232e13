import { Anchor, Button, Group, Stack, Text } from "@mantine/core";
import { Link } from "react-router";

import type { Got } from "@/api/types";
import { FailureNotice } from "@/parts/FailureNotice";
import { Facts } from "@/ui/Facts";
import { count, sentence, shortId } from "@/ui/format";
import { Prose } from "@/ui/Notice";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Ago, Elapsed } from "@/ui/Time";

const KINDS = {
  task: "Runs a clone of a task",
  function: "Calls a function in a task",
  endpoint: "Serves a model",
};
const MOST_PARENTS = 12;

export function StepDetail({ step, onSelect }: { step: Got<"Step">; onSelect: (name: string) => void }) {
  const { parents, task_id, endpoint_id, reused_from } = step;
  const links = [
    task_id && ["Open the task", `/tasks/${task_id}`],
    task_id && ["Console", `/tasks/${task_id}/console`],
    endpoint_id && ["Open the endpoint", `/endpoints/${endpoint_id}`],
  ].filter((link) => Array.isArray(link));
  return (
    <Section title={step.name} about={KINDS[step.kind]} actions={<Status status={step.status} />}>
      <Stack gap="sm">
        {step.failure ? (
          <FailureNotice failure={step.failure} open={false} />
        ) : (
          step.reason && (
            <Text size="sm" style={{ overflowWrap: "anywhere" }}>
              <Prose text={sentence(step.reason)} />
            </Text>
          )
        )}
        {links.length > 0 && (
          <Group gap="xs">
            {links.map(([label, to = ""]) => (
              <Button key={to} component={Link} to={to} variant="default" size="xs">
                {label}
              </Button>
            ))}
          </Group>
        )}
        <Facts
          rows={[
            [
              "Follows",
              parents.length > 0 && (
                <Group gap="2px 12px">
                  {parents.slice(0, MOST_PARENTS).map((name) => (
                    <Anchor key={name} component="button" ta="left" mih={24} onClick={() => onSelect(name)}>
                      {name}
                    </Anchor>
                  ))}
                  {parents.length > MOST_PARENTS && `and ${count(parents.length - MOST_PARENTS)} more`}
                </Group>
              ),
            ],
            ["Queue", step.queue],
            ["Started", step.started_at && <Ago time={step.started_at} />],
            ["Took", step.started_at && <Elapsed from={step.started_at} to={step.ended_at} />],
            ["Tries", step.tries > 1 && step.tries],
            ["URL", step.url],
            [
              "Reused from",
              reused_from && (
                <Anchor component={Link} to={`/pipelines/${reused_from}`}>
                  pipeline {shortId(reused_from)}
                </Anchor>
              ),
            ],
          ]}
        />
      </Stack>
    </Section>
  );
}
