import { ApiError } from "./errors";

/** These hold a model's name, which may have slashes. Their routes take them. */
const WITH_SLASHES = ["model_id", "alias"];
const BESIDE_TASKS = ["rows", "columns"];

/** An id often comes from the address. Escaping does not keep `..` or a slash from leading to another route. */
export function checkPath(ids: Record<string, unknown>) {
  for (const [name, value] of Object.entries(ids)) {
    const id = String(value);
    const strays =
      ["", ".", ".."].includes(id) ||
      (id.includes("/") && !WITH_SLASHES.includes(name)) ||
      (name === "task_id" && BESIDE_TASKS.includes(id));
    if (strays) throw new ApiError(404, `there is no ${name.replace(/_id$/, "")} "${id}"`);
  }
}
