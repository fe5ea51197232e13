import { Button, SimpleGrid, Stack, Text, Title } from "@mantine/core";
import { IconPlus, IconRocket } from "@tabler/icons-react";
import { Link } from "react-router";

import { useMe } from "@/api/me";
import { withQuery } from "@/ui/address";
import { Snippet } from "@/ui/Copy";
import { Empty } from "@/ui/Empty";
import { shellWord } from "@/ui/format";
import { Notice } from "@/ui/Notice";
import { Section } from "@/ui/Section";

import { useQueues, usualQueue } from "./queues";

/** The three ways to send a task, ready to use on this installation. */
export function FirstTask({ title, project }: { title: string; project?: string }) {
  const { mayChange } = useMe();
  const queues = useQueues().data;
  const queue = queues && (usualQueue(queues) ?? queues[0])?.name;
  const about =
    "A task is one recorded run of your code. Crossdock finds it a place on your team's clusters, and keeps its console, metrics and models.";
  return (
    <Section>
      <Empty
        icon={IconRocket}
        title={title}
        about={mayChange ? about : `${about} Your team's tasks will show here.`}
      >
        {mayChange && (
          <Button
            component={Link}
            to={withQuery("/tasks/new", { project })}
            leftSection={<IconPlus size={16} aria-hidden />}
          >
            New task
          </Button>
        )}
      </Empty>
      {mayChange && queues?.length === 0 && (
        <Notice tone="wait" title="Your team has no queues yet">
          You can save drafts. To run them, ask the platform team for a queue.
        </Notice>
      )}
      {mayChange && queue && (
        <SimpleGrid cols={2} spacing="lg">
          <Way
            title="Or from a terminal"
            about="It runs any command in a copy of your folder. Signing in asks for a token, which you make under Settings."
            what="the commands"
            text={commands(queue, project)}
          />
          <Way
            title="Or from your script"
            about="Once you are signed in, these lines make a script send itself to the queue."
            what="the Python lines"
            text={script(queue, project)}
          />
        </SimpleGrid>
      )}
    </Section>
  );
}

function Way({ title, about, what, text }: Record<"title" | "about" | "what" | "text", string>) {
  return (
    <Stack gap={4} miw={0}>
      <Title order={2}>{title}</Title>
      <Text size="sm" c="dimmed" mb={6}>
        {about}
      </Text>
      <Snippet text={text} what={what} wrap />
    </Stack>
  );
}

const commands = (queue: string, project?: string) => `crossdock login ${shellWord(location.origin)}

crossdock run --queue ${shellWord(queue)}${project ? ` --project ${shellWord(project)}` : ""} \\
  --wait -- python -c "print('hello')"`;

const script = (queue: string, project = "Default") => `from crossdock import Task

task = Task.init(${JSON.stringify(project)}, "First task")
task.execute_remotely(queue_name=${JSON.stringify(queue)})`;
