import { Button, Group, Text } from "@mantine/core";
import { useState } from "react";

import { answer, api, newId } from "@/api/client";
import { useMe } from "@/api/me";
import { useLive } from "@/api/queries";
import type { Got } from "@/api/types";
import { FailureNotice } from "@/parts/FailureNotice";
import { ActionDialog, Dialog } from "@/ui/actions";
import { NONE, shape, shellWord } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { Section } from "@/ui/Section";
import { Status } from "@/ui/Status";
import { Name, Table } from "@/ui/Table";
import { Ago } from "@/ui/Time";

import { modelTitle, pathOf, type Endpoint } from "./reading";

type Revision = Got<"Revision">;

const settingsOf = ({ options, args, image, adapters, resources }: Revision) =>
  [
    ...Object.entries(options).map(([name, value]) => `${name}=${value}`),
    args.map(shellWord).join(" "),
    image,
    ...adapters.map(({ name }) => `adapter ${name}`),
    shape(resources),
  ]
    .filter((part) => part && part !== NONE)
    .join(", ");

export function Revisions({ endpoint }: { endpoint: Endpoint }) {
  const { mayChange } = useMe();
  const [goal, setGoal] = useState<{ revision: Revision; id: string } | null>(null);
  const [failure, setFailure] = useState<Revision["failure"]>(null);
  const revisions = useLive({
    key: ["revisions", endpoint.id],
    on: { endpoint: endpoint.id },
    read: (signal) =>
      answer(api.GET("/api/v1/endpoints/{endpoint_id}/revisions", { ...pathOf(endpoint), signal })),
  });
  const state = ({ number, failure, served_at }: Revision) => {
    if (number === endpoint.revision)
      return (
        <Status
          status={endpoint.updating ? "rolling out" : "present"}
          tone={endpoint.updating ? "busy" : "good"}
        />
      );
    return <Status status={failure ? "failed" : served_at ? "replaced" : "never served"} />;
  };
  return (
    <Section
      title="Revisions"
      about="Each change of model, engine or resources makes one. The last ten are kept."
      flush
    >
      <Loaded query={revisions}>
        {({ items }) => (
          <Table
            label="Revisions"
            rows={items}
            idOf={(revision) => revision.number}
            columns={[
              { title: "Number", width: 80, cell: (revision) => revision.number },
              { title: "State", cell: state },
              {
                title: "Model",
                cell: (revision) => (
                  <Name to={`/models/${revision.model_id}`} width={200}>
                    {modelTitle(revision)}
                  </Name>
                ),
              },
              {
                title: "Engine",
                cell: (revision) => (
                  <>
                    {revision.engine.name}
                    <Text size="xs" c="dimmed" maw={260}>
                      {settingsOf(revision)}
                    </Text>
                  </>
                ),
              },
              { title: "By", cell: (revision) => revision.user ?? "An alias's move" },
              { title: "Created", cell: (revision) => <Ago time={revision.created_at} /> },
              {
                title: "Actions",
                head: null,
                cell: (revision) => (
                  <Group gap="xs" justify="flex-end" wrap="nowrap">
                    {revision.failure && (
                      <Button variant="default" size="xs" onClick={() => setFailure(revision.failure)}>
                        See why
                      </Button>
                    )}
                    {mayChange && revision.number !== endpoint.revision && (
                      <Button variant="default" size="xs" onClick={() => setGoal({ revision, id: newId() })}>
                        {revision.failure || !revision.served_at ? "Try again" : "Roll back"}
                      </Button>
                    )}
                  </Group>
                ),
              },
            ]}
          />
        )}
      </Loaded>
      {goal && (
        <ActionDialog
          title={`Go to revision ${goal.revision.number}?`}
          verb="Roll back"
          onClose={() => setGoal(null)}
          act={() =>
            api.POST("/api/v1/endpoints/{endpoint_id}/rollback", {
              ...pathOf(endpoint),
              body: { id: goal.id, revision: goal.revision.number },
            })
          }
        >
          <Text size="sm">
            Replicas of {modelTitle(goal.revision)} take over from the present ones, at the same URL. No alias
            is moved.
          </Text>
        </ActionDialog>
      )}
      {failure && (
        <Dialog title="Why it was rolled back" size="xl" onClose={() => setFailure(null)}>
          <FailureNotice failure={failure} />
        </Dialog>
      )}
    </Section>
  );
}
