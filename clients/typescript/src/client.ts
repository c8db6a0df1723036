/** The calls. Requests and answers have the HTTP API's own field names. */

import { batches, encode, type Encoded } from "./batches.js";
import { type Fields, fromJson, given, target, toJson } from "./encoding.js";
import {
  HeldForReview,
  isOutage,
  type MnemologError,
  NotFound,
  RequestTooLarge,
  ServiceUnavailable,
} from "./errors.js";
import { follow, type FollowOptions } from "./follow.js";
import { backoffMs, type CallOptions, pause, Transport, type TransportOptions } from "./transport.js";
import type {
  Answer,
  Changed,
  Erasure,
  Event,
  Input,
  MemoriesQuery,
  Memory,
  MemoryPage,
  Outcome,
  Patch,
  Profile,
  Query,
  Recalled,
  RecallRequest,
  Route,
  Schemas,
  Session,
  User,
  Version,
} from "./types.js";

export interface ClientOptions extends TransportOptions {
  /** Lets the calls of an agent's every turn go on without memory during an outage. */
  failOpen?: boolean;
  /** Is told of each outage that `failOpen` tolerates or `follow` waits out. The default is `console.warn`. */
  onOutage?: (error: MnemologError) => void;
}

export interface WriteOptions extends CallOptions {
  /** Wait for the decision. Without it, the status is `accepted`: safe in Kafka. */
  wait?: boolean;
}

export interface ChangeOptions extends CallOptions {
  /** Throw `VersionConflict` unless this is the current version. */
  expectedVersion?: number;
}

export interface RequestOptions extends CallOptions {
  /** Whether it is harmless to send it twice. By default only a GET is retried after a failure on the way. */
  repeatable?: boolean;
}

const HELD = ["pending", "quarantined"];
const ERASURE_ENDS = ["purged", "no_data", "dry_run"];

export class Client {
  readonly #transport: Transport;
  readonly #failOpen: boolean;
  readonly #onOutage: (error: MnemologError) => void;

  constructor({ failOpen = false, onOutage = warn, ...options }: ClientOptions = {}) {
    this.#transport = new Transport(options);
    this.#failOpen = failOpen;
    this.#onOutage = onOutage;
  }

  /** Write one event, and wait for its decision. A lost compare-and-swap is the outcome `conflict`. */
  async remember(event: Event, options: WriteOptions = {}): Promise<Outcome> {
    const encoded = encode(event);
    try {
      return (await this.#post([encoded], { ...options, wait: options.wait ?? true }))[0] as Outcome;
    } catch (error) {
      return unconfirmed(encoded.id, this.#tolerate(error));
    }
  }

  /**
   * Write any number of events, in order, and give an outcome for each. A bad one is rejected alone.
   * If an outage stops it, the batches before it are in. Give events ids, and it is harmless to send all again.
   */
  async send(events: Iterable<Event>, options: WriteOptions = {}): Promise<Outcome[]> {
    const outcomes: Outcome[] = [];
    let outage: MnemologError | undefined;
    for (const batch of batches(events)) {
      const good = batch.filter((item) => "json" in item);
      let answers: Outcome[] = [];
      try {
        if (good.length && !outage) answers = await this.#post(good, options);
      } catch (error) {
        outage = this.#tolerate(error);
      }
      for (const item of batch) {
        if (!("json" in item)) outcomes.push(item);
        else outcomes.push(outage ? unconfirmed(item.id, outage) : (answers.shift() as Outcome));
      }
    }
    return outcomes;
  }

  /** What became of up to 1,000 of one user's events, in the order of `ids`. */
  async outcomes(body: Schemas["OutcomesRequest"], options: CallOptions = {}): Promise<Outcome[]> {
    const input = { body: { timeout: this.#serviceWait(options), ...body } };
    return (await this.request("POST /v1/outcomes", input, repeatable(options))).results;
  }

  /** The memories that bear on a query, the best first, and a `context` that is ready for a prompt. */
  async recall(body: RecallRequest, options: CallOptions = {}): Promise<Recalled> {
    // A caller who lets the service take longer than the client's time-out means to wait for it.
    const asked = body.timeout ? (body.timeout + 1) * 1000 : 0;
    const timeoutMs = options.timeoutMs ?? Math.max(this.#transport.timeoutMs({}), asked);
    try {
      return await this.request("POST /v1/recall", { body }, repeatable({ ...options, timeoutMs }));
    } catch (error) {
      this.#tolerate(error);
      return { id: "", memories: [], context: "", degraded: ["service"] };
    }
  }

  /** What is currently known of a user. */
  async profile(query: Query<"GET /v1/profile">, options?: CallOptions): Promise<Profile> {
    try {
      return await this.request("GET /v1/profile", { query }, options);
    } catch (error) {
      this.#tolerate(error);
      return { entries: [], fields: {} };
    }
  }

  /** Say which of a recall's memories were `used` or `wrong`, or give the agent's `reply` to judge by. */
  async feedback(body: Schemas["FeedbackRequest"], options?: CallOptions): Promise<Outcome[]> {
    if (this.#failOpen && !body.recall_id) return [];
    try {
      return (await this.request("POST /v1/feedback", { body }, repeatable(options))).results;
    } catch (error) {
      this.#tolerate(error);
      return [];
    }
  }

  /** One page of a user's memories. `next_cursor` leads to the next, and `count` adds the `total`. */
  async memories({ filters, ...query }: MemoriesQuery, options?: CallOptions): Promise<MemoryPage> {
    return this.request(
      "GET /v1/memories",
      { query: { ...query, filters: filters && toJson(filters) } },
      options,
    );
  }

  /** All of a user's memories, fetched `limit` at a time. */
  async *iterMemories(query: Omit<MemoriesQuery, "count">, options?: CallOptions): AsyncGenerator<Memory> {
    for await (const page of pages(query, (next) => this.memories(next, options))) yield* page.memories;
  }

  /** The tenant's users, in no particular order. It needs a compliance or admin key, and is audited. */
  async *users(query: Query<"GET /v1/users"> = {}, options?: CallOptions): AsyncGenerator<User> {
    const fetch = (next: typeof query) => this.request("GET /v1/users", { query: next }, options);
    for await (const page of pages(query, fetch)) yield* page.users;
  }

  /** A user's sessions, the newest first. */
  async *sessions(query: Query<"GET /v1/sessions">, options?: CallOptions): AsyncGenerator<Session> {
    const fetch = (next: typeof query) => this.request("GET /v1/sessions", { query: next }, options);
    for await (const page of pages(query, fetch)) yield* page.sessions;
  }

  /** A memory as it is, as it was true at `as_of`, or as it was known at `known_at`. */
  async get(id: string, query?: Query<"GET /v1/memories/{id}">, options?: CallOptions): Promise<Memory> {
    return this.request("GET /v1/memories/{id}", { path: { id }, query }, options);
  }

  /** A memory's versions, oldest first. */
  async history(id: string, options?: CallOptions): Promise<Version[]> {
    return (await this.request("GET /v1/memories/{id}/history", { path: { id } }, options)).versions;
  }

  /** Change some fields, as a new version. A change that the guard holds gives the held memory. */
  async update(id: string, body: Patch, options: ChangeOptions = {}): Promise<Memory> {
    const input = { path: { id }, header: changeHeaders(options), body };
    return this.request("PATCH /v1/memories/{id}", input, repeatable(options));
  }

  /** Delete a memory with its history, and the facts that only it held up. */
  async delete(id: string, options: ChangeOptions = {}): Promise<void> {
    const input = { path: { id }, header: changeHeaders(options) };
    await this.request("DELETE /v1/memories/{id}", input, repeatable(options));
  }

  /** The task state under a key, or null. The hand-off note is the key `handoff`. */
  async state(query: Query<"GET /v1/state">, options?: CallOptions): Promise<Memory | null> {
    try {
      return await this.request("GET /v1/state", { query }, options);
    } catch (error) {
      if (error instanceof NotFound) return null;
      throw error;
    }
  }

  /** Write task state. Throws `HeldForReview` if the guard holds it, since readers still get the old state. */
  async setState(body: Schemas["TaskStateRequest"], options?: CallOptions): Promise<Memory> {
    const memory = await this.request(
      "PUT /v1/state",
      { body, header: changeHeaders() },
      repeatable(options),
    );
    if (HELD.includes(memory.status)) {
      throw new HeldForReview(`The state is unchanged: the write is ${memory.status}, as ${memory.id}.`);
    }
    return memory;
  }

  /** End task state. Release a lock with the `expected_version` that took it. */
  async deleteState(query: Query<"DELETE /v1/state">, options?: CallOptions): Promise<void> {
    const send = { method: "DELETE", target: target("/v1/state", {}, query), headers: changeHeaders() };
    const { status } = await this.#transport.exchange({ ...repeatable(options), ...send }, whole);
    if (status === 202) throw new HeldForReview("The state is unchanged: its deletion waits for a review.");
  }

  /** Say that a conversation session is over, without waiting for it to go idle. */
  async endSession(body: Schemas["SessionRequest"], options?: CallOptions): Promise<Outcome> {
    try {
      return await this.request("POST /v1/sessions/end", { body }, repeatable(options));
    } catch (error) {
      return unconfirmed(null, this.#tolerate(error));
    }
  }

  /**
   * Erase a user, or another `scope`, from every store. Unless `wait` is false, it returns once the status is
   * `purged` or `no_data`, or as it stands after `timeout` seconds (60). Look at `warning`.
   */
  async erase(request: Partial<Schemas["ErasureRequest"]>, options: CallOptions = {}): Promise<Erasure> {
    const { scope = "user", wait = true, timeout = 60 } = request;
    const deadline = performance.now() + timeout * 1000;
    // The reference is what makes a retry harmless.
    const reference = request.reference ?? crypto.randomUUID();
    const body = {
      ...request,
      scope,
      reference,
      wait,
      timeout: Math.min(timeout, this.#serviceWait(options)),
    };
    const first = await this.request("POST /v1/erasures", { body }, repeatable(options));
    let latest = first;
    for (
      let looks = 1;
      wait && !ERASURE_ENDS.includes(latest.status) && performance.now() < deadline;
      looks++
    ) {
      await pause(Math.min(backoffMs(looks), deadline - performance.now()), options.signal);
      latest = await this.request("GET /v1/erasures/{id}", { path: { id: first.id } }, options);
    }
    return { ...latest, repeated: first.repeated, warning: first.warning ?? latest.warning };
  }

  /** One page of the change feed. It needs a compliance or admin key. */
  async changes(query?: Query<"GET /v1/changes">, options?: CallOptions): Promise<Schemas["Changes"]> {
    return this.request("GET /v1/changes", { query }, options);
  }

  /** The change feed, pushed and endless. It resumes after any outage, and throws once the key is revoked. */
  follow(options: FollowOptions = {}): AsyncGenerator<Changed, never> {
    return follow(this.#transport, options, this.#onOutage);
  }

  /** Any route of the API that answers JSON, typed by the OpenAPI document. */
  async request<R extends Route>(
    route: R,
    input: Input<R>,
    options: RequestOptions = {},
  ): Promise<Answer<R>> {
    const [method, template] = route.split(" ") as [string, string];
    const { path, query, header, body } = input as {
      path?: Fields;
      query?: Fields;
      header?: Fields;
      body?: object;
    };
    const send = {
      ...options,
      method,
      target: target(template, path, query),
      headers: Object.fromEntries(given(header)),
      body: body && toJson(body),
      repeatable: options.repeatable ?? method === "GET",
    };
    const { status, text } = await this.#transport.exchange(send, whole);
    return (text || status === 200 ? fromJson(text) : undefined) as Answer<R>;
  }

  async #post(events: Encoded[], options: WriteOptions): Promise<Outcome[]> {
    const listed = events.map(({ json }) => json).join(",");
    const body = `{"events":[${listed}],"wait":${String(options.wait ?? false)},"timeout":${this.#serviceWait(options)}}`;
    try {
      const send = { ...repeatable(options), method: "POST", target: "/v1/events", body };
      const { results } = fromJson((await this.#transport.exchange(send, whole)).text) as Partial<
        Schemas["Results"]
      >;
      if (results?.length === events.length) return results;
      throw new ServiceUnavailable("the answer has no outcome for each event: check the service's URL");
    } catch (error) {
      // A proxy on the way may allow less than the service does.
      if (!(error instanceof RequestTooLarge)) throw error;
      if (events.length === 1)
        return events.map(({ id }) => ({ id, status: "rejected", reason: error.message }));
      const half = Math.floor(events.length / 2);
      const first = await this.#post(events.slice(0, half), options);
      return first.concat(await this.#post(events.slice(half), options));
    }
  }

  /** The seconds that the service may wait, so that its "not decided yet" arrives before the time-out. */
  #serviceWait(options: CallOptions): number {
    return Math.min((this.#transport.timeoutMs(options) / 1000) * 0.8, 60);
  }

  /** Throws the error, unless it is an outage and the client fails open. */
  #tolerate(error: unknown): MnemologError {
    if (!this.#failOpen || !isOutage(error)) throw error;
    this.#onOutage(error);
    return error;
  }
}

function warn(error: MnemologError): void {
  console.warn(`mnemolog: an outage: ${error.message}`);
}

async function whole(response: Response): Promise<{ status: number; text: string }> {
  return { status: response.status, text: await response.text() };
}

function repeatable(options?: CallOptions): CallOptions & { repeatable: true } {
  return { ...options, repeatable: true };
}

/** All tries of a change carry one idempotency key, so it takes effect once. */
function changeHeaders({ expectedVersion }: ChangeOptions = {}): Record<string, string> {
  const key = { "idempotency-key": crypto.randomUUID() };
  return expectedVersion === undefined ? key : { ...key, "if-match": `"${expectedVersion}"` };
}

/** It may have arrived, and a resend with its id is harmless. */
function unconfirmed(id: string | null, outage: MnemologError): Outcome {
  return { id, status: "unconfirmed", reason: outage.message };
}

async function* pages<Q extends { cursor?: string | null }, Page extends { next_cursor?: string | null }>(
  query: Q,
  fetch: (query: Q) => Promise<Page>,
): AsyncGenerator<Page> {
  let cursor = query.cursor;
  do {
    const page = await fetch({ ...query, cursor });
    yield page;
    cursor = page.next_cursor;
  } while (cursor);
}
