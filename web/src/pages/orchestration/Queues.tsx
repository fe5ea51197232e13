import { Anchor, Stack, Text } from "@mantine/core";
import { Link } from "react-router";

import { answer, api } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import { describeRoom, shapeOf, type Queue } from "@/parts/queues";
import { withQuery } from "@/ui/address";
import { Empty } from "@/ui/Empty";
import { count, NONE, sentence, shape } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Portion } from "@/ui/Portion";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Table, Tags } from "@/ui/Table";

/** The team's queues with its tasks; for an operator, all queues with all teams' tasks. */
export function useQueuesInView() {
  const all_teams = useMe().operator;
  return useLive({
    key: ["queues in view"],
    on: { usage: true, setup: true },
    every: 15_000,
    read: async (signal) =>
      (await answer(api.GET("/api/v1/queues", { params: { query: { all_teams } }, signal }))).items,
  });
}

export function Queues() {
  const me = useMe();
  // The list of tasks holds one team's, so a count over all teams cannot lead there.
  const tasks = (queue: Queue, number: number, status: string[]) =>
    number && !me.operator ? (
      <Anchor component={Link} to={withQuery("/tasks", { queue: queue.name, status })}>
        {count(number)}
      </Anchor>
    ) : (
      count(number)
    );
  return (
    <Section
      flush
      title="Queues"
      about={`A queue sends a task to the first of its clusters that has room. The tasks counted are ${me.operator ? "those of all teams" : "your team's"}.`}
    >
      <Loaded query={useQueuesInView()}>
        {(queues) => (
          <Portion items={queues}>
            {(shown) => (
              <Table
                label="Queues"
                rows={shown}
                idOf={({ name }) => name}
                empty={
                  <Empty title="No queues" about="An operator grants them to teams in the set-up file." />
                }
                columns={[
                  {
                    title: "Queue",
                    cell: ({ name, description }) => (
                      <Stack gap={0} maw={260}>
                        <Text size="sm" fw={550}>
                          {name}
                        </Text>
                        <Text size="xs" c="dimmed" lineClamp={2} title={description}>
                          {description}
                        </Text>
                      </Stack>
                    ),
                  },
                  { title: "A task gets", cell: shapeOf },
                  { title: "Clusters", cell: ({ clusters }) => <Tags tags={[...new Set(clusters)]} /> },
                  {
                    title: "Waiting",
                    numeric: true,
                    cell: (queue) => tasks(queue, queue.queued, ["queued"]),
                  },
                  {
                    title: "Running",
                    numeric: true,
                    cell: (queue) => tasks(queue, queue.active, ["pending", "running"]),
                  },
                  { title: "Free room for you", width: "30%", cell: (queue) => <Room queue={queue} /> },
                ]}
              />
            )}
          </Portion>
        )}
      </Loaded>
    </Section>
  );
}

function Room({ queue: { room } }: { queue: Queue }) {
  if (!room)
    return (
      <Text inherit c="dimmed">
        Not granted to your team
      </Text>
    );
  const { words, tone } = describeRoom(room);
  return (
    <Stack gap={2} align="flex-start">
      <Status status={words} tone={tone} />
      <Text size="xs" c="dimmed">
        {room.reason ? sentence(room.reason) : shape(room) !== NONE && `${shape(room)} free`}
      </Text>
    </Stack>
  );
}
