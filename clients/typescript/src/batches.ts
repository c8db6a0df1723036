/** Events with their ids, encoded and split into requests. */

import { toJson } from "./encoding.js";
import { InvalidRequest } from "./errors.js";
import type { Event, Outcome } from "./types.js";

const MAX_EVENTS = 1000;
// At three bytes each at most, well under the service's 16 MB.
const MAX_CHARS = 2 * 1024 * 1024;

export interface Encoded {
  id: string;
  json: string;
}

/** An event gets its id here, before the first try, so that every retry is a resend. */
export function encode(event: Event): Encoded {
  const id = event.id ?? crypto.randomUUID();
  return { id, json: toJson({ ...event, id }) };
}

/** An event that is no JSON has its outcome in its place. */
export function* batches(events: Iterable<Event>): Generator<(Encoded | Outcome)[]> {
  let batch: (Encoded | Outcome)[] = [];
  let chars = 0;
  for (const event of events) {
    try {
      const encoded = encode(event);
      batch.push(encoded);
      chars += encoded.json.length;
    } catch (error) {
      if (!(error instanceof InvalidRequest)) throw error;
      batch.push({ id: event.id ?? null, status: "rejected", reason: error.message });
    }
    if (batch.length === MAX_EVENTS || chars >= MAX_CHARS) {
      yield batch;
      batch = [];
      chars = 0;
    }
  }
  if (batch.length) yield batch;
}
