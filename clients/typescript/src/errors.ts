/** Each error is named for the caller's next move, and none repeats a user's text. */

export class MnemologError extends Error {
  override name = "MnemologError";
}

/** Correct the input that the message names; a retry will not help. */
export class InvalidRequest extends MnemologError {
  override name = "InvalidRequest";
}

/** Send less at a time. */
export class RequestTooLarge extends InvalidRequest {
  override name = "RequestTooLarge";
}

/** Give a valid API key. */
export class NotAuthenticated extends MnemologError {
  override name = "NotAuthenticated";
}

/** Use a key whose role allows this. */
export class NotPermitted extends MnemologError {
  override name = "NotPermitted";
}

/** It does not exist, or this key may not see it. */
export class NotFound extends MnemologError {
  override name = "NotFound";
}

/** Read the memory again, then retry with its current version. */
export class VersionConflict extends MnemologError {
  override name = "VersionConflict";
}

/** A write did not take effect, since the guard holds it. Approve it in the review queue. */
export class HeldForReview extends MnemologError {
  override name = "HeldForReview";
}

/** Wait `retryAfterMs`, then retry. */
export class RateLimited extends MnemologError {
  override name = "RateLimited";
  retryAfterMs = 1000;
}

/** A server is unavailable or too slow. Retry later: resending an event with its id is harmless. */
export class ServiceUnavailable extends MnemologError {
  override name = "ServiceUnavailable";
}

/** An operator must change a setting or run the command that the message names. */
export class SetupRequired extends MnemologError {
  override name = "SetupRequired";
}

/** Whether the same request may succeed later. */
export function isTransient(error: unknown): error is RateLimited | ServiceUnavailable {
  return error instanceof RateLimited || error instanceof ServiceUnavailable;
}

/** A fault of the service, as against a mistake of the caller's. */
export function isOutage(error: unknown): error is MnemologError {
  return isTransient(error) || error instanceof SetupRequired;
}

const BY_STATUS: Record<number, typeof MnemologError> = {
  400: InvalidRequest,
  401: NotAuthenticated,
  403: NotPermitted,
  404: NotFound,
  408: ServiceUnavailable,
  412: VersionConflict,
  413: RequestTooLarge,
  422: InvalidRequest,
  429: RateLimited,
};

/** The error that a problem document stands for, or a proxy's page in its place. */
export function errorOf(body: string, httpStatus: number): MnemologError {
  const problem = problemIn(body);
  const status = problem?.status ?? httpStatus;
  // A proxy's 404 is no NotFound, which callers read as "there is no such memory".
  const misplaced = problem ? problem.type.endsWith(":setup-required") : status === 404 || status < 400;
  const Kind = misplaced
    ? SetupRequired
    : (BY_STATUS[status] ?? (status < 500 ? MnemologError : ServiceUnavailable));
  // A proxy's page may quote the request, so it stays out of the message.
  return new Kind(problem?.detail ?? `HTTP ${status}, with no problem document: check the service's URL`);
}

function problemIn(body: string): { type: string; status: number; detail: string } | undefined {
  try {
    const problem = JSON.parse(body) as { type: string; status: number; detail: string };
    return problem.type.startsWith("urn:mnemolog:problem:") ? problem : undefined;
  } catch {
    return undefined;
  }
}
