import { Accordion, Button, Select, Stack, Text, TextInput } from "@mantine/core";
import { IconRocket } from "@tabler/icons-react";
import { useEffect, useState } from "react";
import { useNavigate, useParams } from "react-router";

import { answer, api, newId } from "@/api/client";
import { useMe } from "@/api/me";
import type { Got } from "@/api/types";
import { BLANK, recipeChoice } from "@/pages/endpoints/recipe";
import { RecipeFolds } from "@/pages/endpoints/RecipeFolds";
import { SCALING } from "@/pages/endpoints/scaling";
import { ModelPicker } from "@/pages/models/ModelPicker";
import { titleOf, useModel } from "@/pages/models/reading";
import { QueuePicker } from "@/parts/QueuePicker";
import { useQueues } from "@/parts/queues";
import { useAction } from "@/ui/actions";
import { useQueryState, withQuery } from "@/ui/address";
import { Columns } from "@/ui/Columns";
import { sentence } from "@/ui/format";
import { Loaded } from "@/ui/Loaded";
import { ErrorNotice, Notice, Prose } from "@/ui/Notice";
import { Page } from "@/ui/Page";
import { Section } from "@/ui/Section";

import { defaultEngine, useEngines } from "./catalogue";
import { typed, type Values } from "./fields";
import { Fold } from "./Fold";
import { SchemaFields } from "./SchemaFields";
import { VolumePicker } from "./VolumePicker";

export default function DeployPage() {
  const { mayChange } = useMe();
  const engines = useEngines();
  return (
    <Page
      title="Deploy a model"
      above={[{ label: "Apps", to: "/apps" }]}
      about="It gets a URL that any OpenAI client can call."
    >
      {mayChange ? (
        <Loaded query={engines}>{(catalogue) => <Form catalogue={catalogue} />}</Loaded>
      ) : (
        <Notice tone="quiet">A viewer cannot deploy a model. Ask one of your team's admins.</Notice>
      )}
    </Page>
  );
}

function Form({ catalogue }: { catalogue: Got<"EngineCatalogue"> }) {
  const [query] = useQueryState();
  const navigate = useNavigate();
  const [id] = useState(newId);
  const [draft, setDraft] = useState(BLANK);
  const [name, setName] = useState("");
  const [queue, setQueue] = useState<string | null>(null);
  const [cluster, setCluster] = useState<string | null>(null);
  const [scaling, setScaling] = useState<Values>({});
  const [volumes, setVolumes] = useState<string[]>([]);

  const given = query.get("model") ?? "";
  const found = useModel(given);
  const model = draft.model || (found.data ? (given.includes("@") ? given : titleOf(found.data)) : "");
  const usual = useQueues().data?.find((each) => each.name === queue)?.resources;

  const addressed = useParams().name!;
  const automatic = query.get("engine") === "auto";
  const gpus = draft.resources.gpu?.trim() ? Number(draft.resources.gpu) : usual?.gpu;
  const engineName = automatic ? defaultEngine(catalogue, gpus) : addressed;
  const engine = catalogue.items.find((each) => each.name === engineName);
  useEffect(() => {
    if (usual && engineName !== addressed)
      void navigate(`/apps/engines/${engineName}${location.search}`, { replace: true });
  }, [usual, engineName, addressed, navigate]);

  const deploy = useAction(
    () => {
      const body = {
        ...recipeChoice({ ...draft, model }, engine!),
        ...typed(SCALING, scaling),
        model_id: model,
        id,
        name: name.trim() || null,
        queue: queue!,
        cluster,
        volumes: volumes.map((volume) => ({ name: volume })),
      };
      return answer(api.POST("/api/v1/endpoints", { body }));
    },
    { inline: true, then: (endpoint) => navigate(`/endpoints/${endpoint.id}`) },
  );
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        deploy.mutate();
      }}
    >
      <Columns
        sticky
        aside={
          <Section title="Where it runs">
            <Stack>
              <QueuePicker value={queue} onChange={setQueue} cluster={cluster} onClusterChange={setCluster} />
              <ErrorNotice error={deploy.error} />
              <Button
                type="submit"
                leftSection={<IconRocket size={16} aria-hidden />}
                loading={deploy.isPending}
                disabled={!model || !queue || !engine}
              >
                Deploy
              </Button>
            </Stack>
          </Section>
        }
      >
        <Section title="What it serves">
          <Stack>
            {!draft.model && <ErrorNotice error={found.error} />}
            <ModelPicker value={model} onChange={(chosen) => setDraft({ ...draft, model: chosen })} />
            <TextInput
              label="Endpoint name"
              placeholder="Made from the model's name"
              value={name}
              onChange={(event) => setName(event.currentTarget.value)}
            />
            <Stack gap={4}>
              <Select
                label="Engine"
                allowDeselect={false}
                data={catalogue.items.map((each) => each.name)}
                value={engine?.name ?? null}
                error={!engine && `There is no engine "${engineName}". Choose another.`}
                onOptionSubmit={(chosen) =>
                  void navigate(withQuery(`/apps/engines/${chosen}`, { engine: null }, location.search), {
                    replace: true,
                  })
                }
              />
              <Text size="xs" c="dimmed">
                <Prose text={sentence(engine?.description ?? "")} />{" "}
                {automatic && `It is the default for a replica ${gpus ? "with a" : "with no"} GPU.`}
              </Text>
            </Stack>
          </Stack>
        </Section>
        {engine && (
          <Section flush>
            <Accordion multiple>
              <RecipeFolds engine={engine} usual={usual} draft={draft} onChange={setDraft}>
                <VolumePicker value={volumes} onChange={setVolumes} />
              </RecipeFolds>
              <Fold title="Replicas and scaling" about="Add replicas under load, or go to zero when idle">
                <SchemaFields schema={SCALING} values={scaling} onChange={setScaling} />
              </Fold>
            </Accordion>
          </Section>
        )}
      </Columns>
    </form>
  );
}
