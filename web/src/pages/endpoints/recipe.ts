/** What an endpoint's replicas run, as a form holds it and as the API takes it. */
import type { Got, Sent } from "@/api/types";
import { shapeSchema, shapeValues, stated, type Values } from "@/pages/apps/fields";
import { joinWords, splitWords } from "@/pages/task-form/words";

import { changed, typedChanges } from "./scaling";

type Engine = Got<"Engine">;

export interface Draft {
  /** `NAME@LABEL`. */
  model: string;
  options: Values;
  args: string;
  image: string;
  resources: Values;
  adapters: { row: string; name: string; model: string }[];
}

export const BLANK: Draft = { model: "", options: {}, args: "", image: "", resources: {}, adapters: [] };

export const takesAdapters = (engine: Engine) =>
  engine.with_adapters !== null || engine.command.includes("{adapters}");

/** `titles` has `NAME@vN` for the id of each adapter that follows no alias. */
export function draftOf(endpoint: Got<"Endpoint">, titles: Values): Draft {
  return {
    model: endpoint.follows ?? `${endpoint.model_name}@v${endpoint.model_version}`,
    options: Object.fromEntries(
      Object.entries(endpoint.options).map(([name, value]) => [name, String(value)]),
    ),
    args: joinWords(endpoint.args),
    image: endpoint.image ?? "",
    resources: shapeValues(endpoint.resources),
    adapters: endpoint.adapters.map(({ name, follows, model_id }) => ({
      row: name,
      name,
      model: follows ?? titles[model_id] ?? model_id,
    })),
  };
}

function adaptersIn(draft: Draft): Values {
  const named = draft.adapters.map(({ name, model }): [string, string] => [name.trim(), model]);
  if (named.some(([name, model]) => !name || !model))
    throw new Error("each adapter needs a name and a model");
  const twice = named.find(([name], at) => named.findIndex(([other]) => other === name) < at);
  if (twice) throw new Error(`two adapters are named "${twice[0]}"`);
  return Object.fromEntries(named);
}

/** In an edit, null removes what was there. */
function edits(before: Values, after: Values): Record<string, string | null> {
  const gone = Object.keys(before).filter((name) => !Object.hasOwn(after, name));
  return { ...Object.fromEntries(gone.map((name) => [name, null])), ...changed(before, after) };
}

/** Only what differs from `before`, since naming an engine or an alias again would resolve it anew. */
export function recipeChoice(draft: Draft, engine: Engine, before?: { draft: Draft; engine: string }) {
  const was = before?.draft ?? BLANK;
  return {
    ...(engine.name !== before?.engine && { engine: engine.name }),
    ...(draft.model !== was.model && {
      model_id: draft.model,
      follow: draft.model.endsWith("@latest") || null,
    }),
    options: edits(was.options, stated(engine.options, draft.options)),
    ...(draft.args !== was.args && { args: splitWords(draft.args) }),
    ...(draft.image !== was.image && { image: draft.image.trim() }),
    resources: typedChanges(shapeSchema(), was.resources, draft.resources),
    adapters: edits(adaptersIn(was), takesAdapters(engine) ? adaptersIn(draft) : {}),
  } satisfies Sent<"EndpointEdit">;
}
