/** One request, with its retries and its deadline. */

import {
  errorOf,
  InvalidRequest,
  isTransient,
  NotAuthenticated,
  RateLimited,
  ServiceUnavailable,
  SetupRequired,
} from "./errors.js";

export interface TransportOptions {
  /** The default is `MNEMOLOG_URL`. */
  url?: string;
  /** The default is `MNEMOLOG_API_KEY`. */
  apiKey?: string;
  /** For one request, including its retries. The default is 10,000. */
  timeoutMs?: number;
  /** After a broken connection, a 5xx or a 429. The default is 3. */
  retries?: number;
  /** In place of the global `fetch`: for a proxy, a private authority or tracing. */
  fetch?: typeof fetch;
}

export interface CallOptions {
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal;
  /** In place of the client's. */
  timeoutMs?: number;
}

export interface Send extends CallOptions {
  method: string;
  target: string;
  headers?: Record<string, string>;
  body?: string;
  /** Whether it is harmless to send it twice. */
  repeatable: boolean;
}

// A timer that is set for longer fires at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Transport {
  readonly #url: string;
  readonly #apiKey: string;
  readonly #timeoutMs: number;
  readonly #retries: number;
  readonly #fetch: typeof fetch | undefined;

  constructor({ url, apiKey, timeoutMs = 10_000, retries = 3, fetch }: TransportOptions) {
    this.#url = serviceUrl(url ?? process.env.MNEMOLOG_URL);
    this.#apiKey = (apiKey ?? process.env.MNEMOLOG_API_KEY ?? "").trim();
    if (!/^[!-~]+$/.test(this.#apiKey)) {
      throw new NotAuthenticated("no usable API key: pass apiKey, or set MNEMOLOG_API_KEY");
    }
    if (!Number.isInteger(retries) || retries < 0) throw new InvalidRequest("retries: must be 0 or more");
    this.#timeoutMs = this.timeoutMs({ timeoutMs });
    this.#retries = retries;
    this.#fetch = fetch;
  }

  timeoutMs({ timeoutMs = this.#timeoutMs }: CallOptions): number {
    if (!(timeoutMs > 0 && timeoutMs <= LONGEST_TIMER_MS)) {
      throw new InvalidRequest(`timeoutMs: must be above 0, and at most ${LONGEST_TIMER_MS}`);
    }
    return timeoutMs;
  }

  /** `read` is part of each try, so an answer that breaks off or stalls counts as a failure. */
  async exchange<T>(send: Send, read: (response: Response) => Promise<T>): Promise<T> {
    const deadline = performance.now() + this.timeoutMs(send);
    for (let failures = 1; ; failures++) {
      const tried = await this.#try(send, read, deadline);
      if ("answer" in tried) return tried.answer;
      const { error, retryAfterMs = 0 } = tried;
      const safe = error instanceof RateLimited || (send.repeatable && isTransient(error));
      const ms = Math.max(backoffMs(failures), retryAfterMs);
      if (!safe || failures > this.#retries || performance.now() + ms >= deadline) throw error;
      await pause(ms, send.signal);
    }
  }

  async #try<T>(
    { method, target, headers, body, signal }: Send,
    read: (response: Response) => Promise<T>,
    deadline: number,
  ): Promise<{ answer: T } | { error: Error; retryAfterMs?: number }> {
    signal?.throwIfAborted();
    const controller = new AbortController();
    const abort = () => controller.abort();
    const timer = setTimeout(abort, deadline - performance.now());
    signal?.addEventListener("abort", abort);
    try {
      const response = await (this.#fetch ?? fetch)(this.#url + target, {
        method,
        headers: { authorization: `Bearer ${this.#apiKey}`, "content-type": "application/json", ...headers },
        body,
        // A redirect would take a user's text elsewhere, or turn a write into a read.
        redirect: "manual",
        signal: controller.signal,
      });
      if (response.ok) return { answer: await read(response) };
      const error = errorOf(await response.text(), response.status);
      const retryAfterMs = askedPauseMs(response.headers.get("retry-after"));
      if (error instanceof RateLimited) error.retryAfterMs = retryAfterMs ?? error.retryAfterMs;
      return { error, retryAfterMs };
    } catch (cause) {
      signal?.throwIfAborted();
      const fault = controller.signal.aborted ? "did not answer in time" : "could not be reached, or hung up";
      return { error: new ServiceUnavailable(`the service at ${this.#url} ${fault}`, { cause }) };
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }
}

/** It doubles with each failure. The jitter keeps many clients from coming back at once. */
export function backoffMs(failures: number): number {
  return Math.min(100 * 2 ** (failures - 1), 2000) * (0.5 + Math.random() / 2);
}

export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, Math.min(ms, LONGEST_TIMER_MS));
    signal?.addEventListener("abort", end);
  });
  signal?.throwIfAborted();
}

/** `Retry-After` holds seconds or a date. */
function askedPauseMs(header: string | null): number | undefined {
  if (!header) return undefined;
  const ms = Number.isNaN(Number(header)) ? Date.parse(header) - Date.now() : Number(header) * 1000;
  return Number.isNaN(ms) ? undefined : Math.max(ms, 0);
}

function serviceUrl(text: string | undefined): string {
  if (!text)
    throw new SetupRequired("no service: pass url, or set MNEMOLOG_URL, which `mnemolog env` prints");
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash || url.username || url.password) {
    throw new SetupRequired("the service's URL must look like http://HOST:PORT or https://HOST/PATH");
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}
