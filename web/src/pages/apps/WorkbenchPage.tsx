import { Accordion, Button, MultiSelect, Stack, TextInput } from "@mantine/core";
import { IconPlayerPlay } from "@tabler/icons-react";
import { useState } from "react";
import { useNavigate, useParams } from "react-router";

import { answer, api, newId } from "@/api/client";
import { ApiError } from "@/api/errors";
import { useMe } from "@/api/me";
import type { Got } from "@/api/types";
import { useSecretNames } from "@/pages/task-form/choices";
import { QueuePicker } from "@/parts/QueuePicker";
import { useQueues } from "@/parts/queues";
import { useAction } from "@/ui/actions";
import { Columns } from "@/ui/Columns";
import { Failed, Loaded } from "@/ui/Loaded";
import { ErrorNotice, Notice } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";

import { usePrograms } from "./catalogue";
import { shapeSchema, stated, typed, variablesIn, type Schema, type Values } from "./fields";
import { Fold } from "./Fold";
import { SchemaFields } from "./SchemaFields";
import { VolumePicker } from "./VolumePicker";

const SURROUNDINGS: Schema = {
  image: { type: "string", title: "Image", help: "In place of the queue's." },
  time_limit: { type: "string", title: "Time limit", help: "Such as 8h. Default: the queue's." },
  env: { type: "text", title: "Variables", help: "`NAME=value`, one on each line. Your team can read them." },
};

export default function WorkbenchPage() {
  const { name } = useParams();
  const { mayChange } = useMe();
  const programs = usePrograms();
  return (
    <Loaded query={programs}>
      {(all) => {
        const program = all.find((each) => each.name === name);
        if (!program)
          return (
            <Failed
              error={new ApiError(404, `there is no workbench program "${name}"`)}
              retry={programs.refetch}
            />
          );
        return (
          <Page
            title={`Start ${program.title}`}
            above={[{ label: "Apps", to: "/apps" }]}
            about={program.description}
          >
            {mayChange ? (
              <Form key={name} program={program} />
            ) : (
              <Notice tone="quiet">A viewer cannot start a workbench. Ask one of your team's admins.</Notice>
            )}
          </Page>
        );
      }}
    </Loaded>
  );
}

function Form({ program }: { program: Got<"WorkbenchProgram"> }) {
  const navigate = useNavigate();
  const [id] = useState(newId);
  const [name, setName] = useState("");
  const [queue, setQueue] = useState<string | null>(null);
  const [cluster, setCluster] = useState<string | null>(null);
  const [options, setOptions] = useState<Values>({});
  const [more, setMore] = useState<Values>({});
  const [volumes, setVolumes] = useState<string[]>([]);
  const [secrets, setSecrets] = useState<string[]>([]);
  const shape = shapeSchema(useQueues().data?.find((each) => each.name === queue)?.resources);
  const secretNames = useSecretNames();

  const start = useAction(
    async () => {
      const { image, time_limit, env = "" } = stated(SURROUNDINGS, more);
      const body = {
        id,
        program: program.name,
        name: name.trim() || null,
        queue: queue!,
        cluster,
        options: stated(program.options, options),
        volumes: volumes.map((volume) => ({ name: volume })),
        resources: typed(shape, more),
        container: { image },
        time_limit,
        env: variablesIn(env),
        secrets,
      };
      return await answer(api.POST("/api/v1/workbenches", { body }));
    },
    { inline: true, then: () => navigate("/apps") },
  );
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        start.mutate();
      }}
    >
      <Columns
        sticky
        aside={
          <Section title="Where it runs">
            <Stack>
              <QueuePicker value={queue} onChange={setQueue} cluster={cluster} onClusterChange={setCluster} />
              <ErrorNotice error={start.error} />
              <Button
                type="submit"
                leftSection={<IconPlayerPlay size={16} aria-hidden />}
                loading={start.isPending}
                disabled={!queue}
              >
                Start
              </Button>
            </Stack>
          </Section>
        }
      >
        <Section title="Settings">
          <Stack>
            <TextInput
              label="Name"
              placeholder={program.title}
              value={name}
              onChange={(event) => setName(event.currentTarget.value)}
            />
            <VolumePicker value={volumes} onChange={setVolumes} />
            <SchemaFields schema={program.options} values={options} onChange={setOptions} />
          </Stack>
        </Section>
        <Section flush>
          <Accordion multiple>
            <Fold title="Resources" about="More or less than the queue's usual share">
              <SchemaFields schema={shape} values={more} onChange={setMore} columns={3} />
            </Fold>
            <Fold title="Environment" about="Image, time limit, variables and secrets">
              <SchemaFields schema={SURROUNDINGS} values={more} onChange={setMore} />
              <MultiSelect
                label="Secrets"
                description="Each becomes the variable of its name."
                nothingFoundMessage="Your team has no secrets"
                data={secretNames}
                value={secrets}
                onChange={setSecrets}
              />
            </Fold>
          </Accordion>
        </Section>
      </Columns>
    </form>
  );
}
