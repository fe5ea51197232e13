import { Box, Button, CloseButton, Group, SimpleGrid, Text } from "@mantine/core";
import { IconGitCompare } from "@tabler/icons-react";
import { useQueries, type UseQueryResult } from "@tanstack/react-query";
import { useMemo } from "react";
import { Link } from "react-router";

import { answer, api } from "@/api/client";
import { optionsOf } from "@/api/queries";
import type { Got } from "@/api/types";
import { Curves } from "@/parts/Curves";
import { useQueryState, withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { sentence, shortId } from "@/ui/format";
import { Loading } from "@/ui/Loaded";
import { Notice } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name } from "@/ui/Table";
import { Elapsed } from "@/ui/Time";
import ui from "@/ui/ui.module.css";

import { AddTask } from "./AddTask";
import {
  aspectsOf,
  byName,
  codeOf,
  MOST_COMPARED,
  packagesOf,
  parametersOf,
  resourcesOf,
} from "./differences";
import { Results } from "./Results";
import { Differences, Dot } from "./Sides";

type Task = Got<"Task">;

const taskQuery = (task_id: string) => ({
  ...optionsOf({ key: ["compared task", task_id], on: { task: task_id } }),
  placeholderData: undefined,
  queryFn: ({ signal }: { signal: AbortSignal }) =>
    answer(api.GET("/api/v1/tasks/{task_id}", { params: { path: { task_id } }, signal })),
});

const gather = (reads: UseQueryResult<Task>[]) => ({
  // Two prefixes may name one task.
  tasks: [...new Map(reads.flatMap(({ data }) => (data ? [[data.id, data] as const] : []))).values()],
  errors: reads.map(({ error }) => error?.message),
  loading: reads.some(({ isPending }) => isPending),
});

export default function ComparePage() {
  const [query, change] = useQueryState();
  const asked = [...new Set(query.getAll("task"))].filter(Boolean);
  const ids = asked.slice(0, MOST_COMPARED);
  const { tasks, errors, loading } = useQueries({ queries: ids.map(taskQuery), combine: gather });

  const remove = (id: string) =>
    change({ task: asked.filter((start) => !id.startsWith(start)) }, { replace: false });
  const project = tasks.every((task) => task.project === tasks[0]?.project) ? tasks[0]?.project : undefined;
  const table = withQuery("/tasks", { project });

  return (
    <Page
      title="Compare"
      above={[{ label: project ?? "Tasks", to: table }]}
      actions={
        <AddTask
          taken={ids}
          project={project}
          onAdd={(id) => change({ task: [...ids, id] }, { replace: false })}
        />
      }
    >
      {asked.length > ids.length && (
        <Notice
          tone="wait"
          title={`Only the first ${MOST_COMPARED} of these ${asked.length} tasks are compared`}
        />
      )}
      {ids.map(
        (id, at) =>
          errors[at] && (
            <Notice key={id} tone="bad">
              <Group justify="space-between">
                {sentence(errors[at])}
                <Button
                  variant="default"
                  size="xs"
                  onClick={() => change({ task: asked.filter((each) => each !== id) })}
                >
                  Take it out
                </Button>
              </Group>
            </Notice>
          ),
      )}
      {tasks.length > 0 && (
        <SimpleGrid cols={Math.min(Math.max(tasks.length, 3), 4)} spacing="xs">
          {tasks.map((task, at) => (
            <Card key={task.id} task={task} at={at} onRemove={() => remove(task.id)} />
          ))}
        </SimpleGrid>
      )}
      {tasks.length > 1 ? (
        <Comparison tasks={tasks} />
      ) : (
        <Section>
          {loading ? (
            <Loading />
          ) : (
            <Empty
              icon={IconGitCompare}
              title={tasks.length ? "Add another task" : "Choose tasks to compare"}
              about={`See the curves of up to ${MOST_COMPARED} tasks together, and what differs between them. Add them above, or select them in the table.`}
            >
              <Button variant="default" component={Link} to={table}>
                Go to the tasks
              </Button>
            </Empty>
          )}
        </Section>
      )}
    </Page>
  );
}

function Card({ task, at, onRemove }: { task: Task; at: number; onRemove: () => void }) {
  return (
    <Box className={ui.card} px="sm" py="xs">
      <Group gap={8} wrap="nowrap">
        <Dot at={at} />
        <Group flex={1} miw={0} wrap="nowrap">
          <Name to={`/tasks/${task.id}`}>{task.name}</Name>
        </Group>
        <CloseButton size="sm" aria-label={`Remove ${task.name}`} onClick={onRemove} />
      </Group>
      <Group gap="xs" mt={4} wrap="nowrap">
        <Status status={task.status} />
        <Text size="xs" c="dimmed" truncate>
          {shortId(task.id)}
          {task.started_at && (
            <>
              {" · "}
              <Elapsed from={task.started_at} to={task.ended_at} />
            </>
          )}
        </Text>
      </Group>
    </Box>
  );
}

function Comparison({ tasks }: { tasks: Task[] }) {
  // A running task's record changes every few seconds, which must not have the charts made again.
  const naming = JSON.stringify(tasks.map(({ id, name }) => [id, name]));
  const sides = useMemo(() => {
    const named = JSON.parse(naming) as [string, string][];
    return named.map(([id, name]) => ({
      id,
      name: named.some(([other, same]) => other !== id && same === name) ? `${shortId(id)} ${name}` : name,
    }));
  }, [naming]);
  return (
    <>
      <Differences
        name="parameters"
        title="Parameters"
        sides={sides}
        aspects={byName(aspectsOf(tasks.map(parametersOf)))}
      />
      <Curves tasks={sides} />
      <Results sides={sides} />
      <Differences name="code" title="Code and inputs" sides={sides} aspects={aspectsOf(tasks.map(codeOf))} />
      <Differences
        name="packages"
        title="Packages"
        sides={sides}
        aspects={aspectsOf(tasks.map(packagesOf))}
      />
      <Differences
        name="resources"
        title="Resources"
        sides={sides}
        aspects={aspectsOf(tasks.map(resourcesOf))}
      />
    </>
  );
}
