import type { Got } from "@/api/types";

type Model = Got<"LineageModel">;

export interface Ancestor {
  id: string;
  /** Missing if it is drawn elsewhere in the tree, or lies beyond what the API gave. */
  model?: Model;
  bases: Ancestor[];
  /** Other models that its task took. */
  inputs: Ancestor[];
}

const DEEPEST = 6;

/** Each model is unfolded once, so that a shared ancestor cannot make the tree grow without bound. */
export function ancestryOf(models: Model[]): Ancestor {
  const unseen = new Map(models.map((model) => [model.id, model]));
  const unfold = (id: string, depth: number): Ancestor => {
    const model = depth < DEEPEST ? unseen.get(id) : undefined;
    if (!model) return { id, bases: [], inputs: [] };
    unseen.delete(id);
    const bases = [...new Set([model.parent, model.adapter?.base_id])].filter((each) => each != null);
    const inputs = (model.origin?.input_models ?? []).filter((each) => !bases.includes(each));
    const deeper = (each: string) => unfold(each, depth + 1);
    return { id, model, bases: bases.map(deeper), inputs: inputs.map(deeper) };
  };
  return unfold(models[0]!.id, 0);
}
