/** Names for the types that are generated from the OpenAPI document. */

import type { components, paths } from "./openapi.js";

export type Schemas = components["schemas"];
export type Changed = Schemas["Changed"];
export type Erasure = Schemas["Erasure"];
export type Event = Schemas["Event"];
export type Memory = Schemas["Memory"];
export type MemoryPage = Schemas["MemoryPage"];
export type Outcome = Schemas["Outcome"];
export type Patch = Schemas["Patch"];
export type Profile = Schemas["Profile"];
export type RecallRequest = Schemas["RecallRequest"];
export type Recalled = Schemas["Recalled"];
export type Session = Schemas["Session"];
export type User = Schemas["User"];
export type Version = Schemas["Version"];

type Method = "get" | "post" | "put" | "patch" | "delete";
type Json<Part> = Part extends { content: { "application/json": infer Value } } ? Value : undefined;
type Operation<R extends Route> = R extends `${infer M} ${infer P extends keyof paths}`
  ? paths[P][Lowercase<M> & Method]
  : never;

/** A method and a path, such as `"GET /v1/memories/{id}"`. */
export type Route = {
  [P in keyof paths]: {
    [M in Method]: paths[P][M] extends undefined ? never : `${Uppercase<M>} ${P}`;
  }[Method];
}[keyof paths];

export type Query<R extends Route> =
  Operation<R> extends { parameters: { query?: infer Q } } ? NonNullable<Q> : never;

/** A route's `path`, `query`, `header` and `body`, each required only if the route requires it. */
export type Input<R extends Route> = (Operation<R> extends { parameters: infer P }
  ? Omit<P, "cookie">
  : never) &
  (Operation<R> extends { requestBody: infer B }
    ? { body: Json<B> }
    : Operation<R> extends { requestBody?: infer B }
      ? { body?: Json<B> }
      : never);

export type Answer<R extends Route> =
  Operation<R> extends { responses: infer All } ? Json<All[keyof All & (200 | 201 | 202 | 204)]> : never;

export type MemoriesQuery = Omit<Query<"GET /v1/memories">, "filters"> & Pick<RecallRequest, "filters">;
