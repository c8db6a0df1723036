export {
  type ChangeOptions,
  Client,
  type ClientOptions,
  type RequestOptions,
  type WriteOptions,
} from "./client.js";
export {
  HeldForReview,
  InvalidRequest,
  MnemologError,
  NotAuthenticated,
  NotFound,
  NotPermitted,
  RateLimited,
  RequestTooLarge,
  ServiceUnavailable,
  SetupRequired,
  VersionConflict,
} from "./errors.js";
export type { FollowOptions } from "./follow.js";
export type { CallOptions } from "./transport.js";
export type * from "./types.js";
