import { Accordion, Button, Checkbox, Menu, Select, Text } from "@mantine/core";
import { useState } from "react";
import { useNavigate } from "react-router";

import { answer, api } from "@/api/client";
import type { Sent } from "@/api/types";
import { useEngines } from "@/pages/apps/catalogue";
import { SchemaFields } from "@/pages/apps/SchemaFields";
import { ModelPicker } from "@/pages/models/ModelPicker";
import { titleOf } from "@/pages/models/reading";
import { useQueues } from "@/parts/queues";
import { ActionDialog, useAction } from "@/ui/actions";
import { MoreActions } from "@/ui/MoreActions";
import { Section } from "@/ui/Section";

import { pathOf, type Endpoint } from "./reading";
import { draftOf, recipeChoice, type Draft } from "./recipe";
import { RecipeFolds } from "./RecipeFolds";
import { SCALING, scalingValues, typedChanges } from "./scaling";

interface Props {
  endpoint: Endpoint;
  onClose: () => void;
}

const edit = (endpoint: Endpoint, body: Sent<"EndpointEdit">) =>
  api.PATCH("/api/v1/endpoints/{endpoint_id}", { ...pathOf(endpoint), body });

async function readDraft(endpoint: Endpoint): Promise<Draft> {
  const pinned = endpoint.adapters.filter((adapter) => !adapter.follows);
  const models = await Promise.all(
    pinned.map(({ model_id }) =>
      answer(api.GET("/api/v1/models/{model_id}", { params: { path: { model_id } } })),
    ),
  );
  return draftOf(endpoint, Object.fromEntries(models.map((model) => [model.id, titleOf(model)])));
}

export function EndpointActions({ endpoint }: { endpoint: Endpoint }) {
  const [open, setOpen] = useState<"scale" | "stop" | "delete" | Draft | null>(null);
  const props = { endpoint, onClose: () => setOpen(null) };
  const update = useAction(() => readDraft(endpoint), { then: setOpen });
  const start = useAction(() => edit(endpoint, { replica_count: 1 }));
  const stopped = endpoint.status === "stopped";
  return (
    <>
      <Button variant="default" onClick={() => setOpen("scale")}>
        Scale
      </Button>
      <Button variant="default" onClick={() => update.mutate()}>
        Update
      </Button>
      {stopped && (
        <Button loading={start.isPending} onClick={() => start.mutate()}>
          Start
        </Button>
      )}
      <MoreActions>
        {!stopped && <Menu.Item onClick={() => setOpen("stop")}>Stop</Menu.Item>}
        <Menu.Item color="red" onClick={() => setOpen("delete")}>
          Delete
        </Menu.Item>
      </MoreActions>
      {open === "scale" && <Scale {...props} />}
      {open === "delete" && <Delete {...props} />}
      {open && typeof open === "object" && <Update {...props} first={open} />}
      {open === "stop" && (
        <ActionDialog
          title={`Stop ${endpoint.name}?`}
          verb="Stop"
          danger
          onClose={props.onClose}
          act={() => edit(endpoint, { replica_count: 0 })}
        >
          <Text size="sm">
            Its replicas finish their requests and free their room. New requests are refused until you start
            it again, with one replica. Its URL and keys stay.
          </Text>
        </ActionDialog>
      )}
    </>
  );
}

function Scale({ endpoint, onClose }: Props) {
  const [before] = useState(scalingValues(endpoint));
  const [values, setValues] = useState(before);
  return (
    <ActionDialog
      title={`Scale ${endpoint.name}`}
      verb="Save"
      size="lg"
      done="Saved"
      onClose={onClose}
      act={async () => await edit(endpoint, typedChanges(SCALING, before, values))}
    >
      <SchemaFields schema={SCALING} values={values} onChange={setValues} />
    </ActionDialog>
  );
}

function Update({ endpoint, first, onClose }: Props & { first: Draft }) {
  const [present] = useState(endpoint.engine);
  const [draft, setDraft] = useState(first);
  const [engine, setEngine] = useState(present);
  const engines = [present, ...(useEngines().data?.items ?? []).filter(({ name }) => name !== present.name)];
  const usual = useQueues().data?.find(({ name }) => name === endpoint.queue)?.resources;
  return (
    <ActionDialog
      title={`Update ${endpoint.name}`}
      verb="Update"
      size="xl"
      onClose={onClose}
      act={async () =>
        await edit(endpoint, recipeChoice(draft, engine, { draft: first, engine: present.name }))
      }
    >
      <Text size="sm" c="dimmed">
        New replicas take over from the old ones at the same URL. If they cannot serve, the update is rolled
        back.
      </Text>
      <ModelPicker value={draft.model} onChange={(model) => setDraft({ ...draft, model })} />
      <Select
        label="Engine"
        allowDeselect={false}
        data={engines.map(({ name }) => name)}
        value={engine.name}
        onChange={(chosen) => setEngine(engines.find(({ name }) => name === chosen)!)}
      />
      <Section flush>
        <Accordion multiple>
          <RecipeFolds engine={engine} usual={usual} draft={draft} onChange={setDraft} />
        </Accordion>
      </Section>
    </ActionDialog>
  );
}

function Delete({ endpoint, onClose }: Props) {
  const navigate = useNavigate();
  const [cut, setCut] = useState(false);
  const params = { ...pathOf(endpoint).params, query: { drain: !cut } };
  return (
    <ActionDialog
      title={`Delete ${endpoint.name}?`}
      verb="Delete"
      danger
      done={`Deleted ${endpoint.name}`}
      onClose={onClose}
      then={() => navigate("/endpoints", { replace: true })}
      act={() => api.DELETE("/api/v1/endpoints/{endpoint_id}", { params })}
    >
      <Text size="sm">
        Its URL stops working for good. Its model, its traffic figures and its replicas' consoles stay.
      </Text>
      <Checkbox
        label="Also cut the requests that are being answered"
        checked={cut}
        onChange={(event) => setCut(event.currentTarget.checked)}
      />
    </ActionDialog>
  );
}
