import { Anchor, Text } from "@mantine/core";
import { Link } from "react-router";

import { answer, api } from "@/api/client";
import { useLive } from "@/api/queries";
import { Loaded } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name, Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

const cut = (text: string) => (
  <Text inherit truncate maw={200} title={text}>
    {text}
  </Text>
);

export function LatestTasks() {
  const latest = useLive({
    key: ["latest tasks"],
    on: { task: true },
    read: (signal) => answer(api.GET("/api/v1/tasks/rows", { params: { query: { limit: 5 } }, signal })),
  });
  return (
    <Section
      title="Latest tasks"
      flush
      actions={
        <Anchor component={Link} to="/tasks" fz="sm">
          See all
        </Anchor>
      }
    >
      <Loaded query={latest}>
        {({ items }) => (
          <Table
            label="Latest tasks"
            rows={items}
            idOf={({ id }) => id}
            columns={[
              {
                title: "Name",
                cell: ({ id, name }) => (
                  <Name to={`/tasks/${id}`} width={320}>
                    {name}
                  </Name>
                ),
              },
              { title: "Status", cell: ({ status }) => <Status status={status} /> },
              { title: "Project", cell: ({ project }) => cut(project) },
              { title: "User", cell: ({ user }) => cut(user) },
              { title: "Created", numeric: true, cell: ({ created_at }) => <Ago time={created_at} /> },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}
