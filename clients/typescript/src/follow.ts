/** The change feed as server-sent events, resumed after every break. */

import { createParser, type EventSourceMessage } from "eventsource-parser";

import { fromJson, target } from "./encoding.js";
import { errorOf, isTransient, type MnemologError, RateLimited, SetupRequired } from "./errors.js";
import { backoffMs, type CallOptions, pause, type Transport } from "./transport.js";
import type { Changed } from "./types.js";

export interface FollowOptions extends CallOptions {
  /** The `cursor` of the last change that was handled. With none, the feed starts at its beginning. */
  cursor?: string;
  /** Silence for this long counts as a broken connection. The default is 30,000. */
  silenceMs?: number;
}

const EVENT_STREAM = "text/event-stream";

export async function* follow(
  transport: Transport,
  { cursor, silenceMs = 30_000, ...options }: FollowOptions,
  onOutage: (error: MnemologError) => void,
): AsyncGenerator<Changed, never> {
  let connected = false;
  for (let failures = 1; ; failures++) {
    let askedMs = 0;
    try {
      const send = { method: "GET", headers: { accept: EVENT_STREAM }, repeatable: true, ...options };
      const response = await transport.exchange(
        { ...send, target: target("/v1/changes", {}, { cursor }) },
        (it) => Promise.resolve(it),
      );
      if (!response.body || !response.headers.get("content-type")?.startsWith(EVENT_STREAM)) {
        await response.body?.cancel();
        throw new SetupRequired("the answer is no event stream: check the service's URL and its version");
      }
      connected = true;
      for await (const { event, data } of messages(response.body, silenceMs, options.signal)) {
        options.signal?.throwIfAborted();
        if (event === "problem") throw errorOf(data, 503);
        if (event !== undefined) continue;
        const change = fromJson(data) as Changed;
        cursor = change.cursor;
        failures = 1;
        yield change;
      }
    } catch (error) {
      // A first connection that fails is more likely a wrong URL than an outage.
      if (!connected || !isTransient(error)) throw error;
      onOutage(error);
      if (error instanceof RateLimited) askedMs = error.retryAfterMs;
    }
    await pause(Math.max(backoffMs(failures), askedMs), options.signal);
  }
}

/** Ends when the connection does, or falls silent. A message that is cut off is left for the next one. */
async function* messages(
  body: ReadableStream<Uint8Array>,
  silenceMs: number,
  signal?: AbortSignal,
): AsyncGenerator<EventSourceMessage> {
  const reader = body.getReader();
  const hangUp = () => void reader.cancel().catch(() => undefined);
  const decoder = new TextDecoder();
  const parsed: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => parsed.push(message) });
  signal?.addEventListener("abort", hangUp);
  try {
    while (!signal?.aborted) {
      // The timer runs only during a read, so a slow consumer is not taken for a silent service.
      const timer = setTimeout(hangUp, silenceMs);
      const read = await reader.read().catch(() => undefined);
      clearTimeout(timer);
      if (!read?.value) return;
      parser.feed(decoder.decode(read.value, { stream: true }));
      yield* parsed.splice(0);
    }
  } finally {
    signal?.removeEventListener("abort", hangUp);
    hangUp();
  }
}
