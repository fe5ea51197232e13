import type { components } from "./schema";

/** The OpenAPI file calls a field with a default optional, but an answer always has it. */
export type Filled<T> = T extends Blob | ArrayBuffer | ReadableStream
  ? T
  : T extends object
    ? { [K in keyof T]-?: Filled<T[K]> }
    : T;

/** A record as the API answers it: `Got<"Task">`. */
export type Got<Name extends keyof components["schemas"]> = Filled<components["schemas"][Name]>;

/** A body as the API takes it: `Sent<"NewTask">`. */
export type Sent<Name extends keyof components["schemas"]> = components["schemas"][Name];
