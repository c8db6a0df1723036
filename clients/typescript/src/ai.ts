/** A middleware for the Vercel AI SDK: recall before each call of the model, and remember what was said. */

import type { LanguageModelMiddleware } from "ai";

import type { Client } from "./client.js";
import { InvalidRequest, isOutage, MnemologError } from "./errors.js";
import type { Event, RecallRequest } from "./types.js";

export interface MemoryOptions {
  /** Whose memory it is. The model cannot change that. */
  user_id: string;
  session_id?: string;
  /** More fields for each recall, such as `max_tokens`; or false, for none. */
  recall?: Omit<RecallRequest, "query" | "user_id" | "user_ids"> | false;
  /** More fields for each turn, such as `metadata`; or false, to store nothing. */
  remember?: Pick<Event, "metadata" | "timezone" | "ttl" | "visibility" | "shared_with"> | false;
  /** Is told of a recall lost to an outage, and of a turn that was not stored. The default is `console.warn`. */
  onError?: (error: Error) => void;
}

type Wrapped = Parameters<NonNullable<LanguageModelMiddleware["wrapStream"]>>[0];
type Params = Wrapped["params"];
type Message = Params["prompt"][number];
type StreamPart =
  Awaited<ReturnType<Wrapped["doStream"]>>["stream"] extends ReadableStream<infer Part> ? Part : never;

const MAX_QUERY_CHARS = 200_000;
const NOT_STORED = ["rejected", "erased", "unconfirmed"];
const CUT_OFF = ["error", "content-filter"];

export function memoryMiddleware(client: Client, options: MemoryOptions): LanguageModelMiddleware {
  const { user_id, session_id, recall = {}, remember = {}, onError = warn } = options;
  if (!user_id) throw new InvalidRequest("user_id: say whose memory this is");

  /** The context goes into the user's message: it gets no authority there, and the history stays cacheable. */
  async function withContext(params: Params): Promise<Params> {
    const { prompt, abortSignal: signal } = params;
    const { start, end, said } = lastTurn(prompt);
    const message = prompt[start];
    if (recall === false || !said.length || message?.role !== "user") return params;
    // The session's recent turns would only repeat a history that the prompt has.
    const hasHistory = prompt.slice(0, end).some(({ role }) => role === "assistant");
    const query = said.join("\n").slice(-MAX_QUERY_CHARS).toWellFormed();
    try {
      const asked = { session_id: hasHistory ? undefined : session_id, ...recall, user_id, query };
      const { context } = await client.recall(asked, { signal });
      if (!context) return params;
      const content = [{ type: "text" as const, text: context }, ...message.content];
      return { ...params, prompt: prompt.with(start, { ...message, content }) };
    } catch (error) {
      if (!isOutage(error)) throw error;
      onError(error);
      return params;
    }
  }

  /** The model has answered by now, so no failure here may cost the caller that answer. */
  async function store(turns: Pick<Event, "role" | "text">[]): Promise<void> {
    if (remember === false || !turns.length) return;
    try {
      const events = turns.map((turn) => ({ ...remember, ...turn, user_id, session_id }));
      for (const { status, reason } of await client.send(events, { wait: true })) {
        if (NOT_STORED.includes(status)) onError(new MnemologError(`a turn is ${status}: ${reason ?? ""}`));
      }
    } catch (error) {
      onError(error as Error);
    }
  }

  // The user's words are stored only once the model has taken the call, so the SDK's retries store nothing.
  return {
    specificationVersion: "v3",

    async wrapGenerate({ model, params }) {
      const result = await model.doGenerate(await withContext(params));
      await store([
        ...userTurns(params),
        ...replyTurns(params, textOf(result.content), result.finishReason.unified),
      ]);
      return result;
    },

    async wrapStream({ model, params }) {
      const result = await model.doStream(await withContext(params));
      const heard = store(userTurns(params));
      const texts = new Map<string, string>();
      let finish = "error";
      const listener = new TransformStream<StreamPart, StreamPart>({
        transform(part, controller) {
          if (part.type === "text-delta") texts.set(part.id, (texts.get(part.id) ?? "") + part.delta);
          if (part.type === "finish") finish = part.finishReason.unified;
          controller.enqueue(part);
        },
        // The stream ends after the writes, so a serverless function is not frozen before them.
        async flush() {
          await heard;
          await store(replyTurns(params, [...texts.values()].join("\n"), finish));
        },
      });
      return { ...result, stream: result.stream.pipeThrough(listener) };
    },
  };
}

/** The last run of the user's messages. */
function lastTurn(prompt: Message[]): { start: number; end: number; said: string[] } {
  const end = prompt.findLastIndex(({ role }) => role === "user") + 1;
  const start = prompt.slice(0, end).findLastIndex(({ role }) => role !== "user") + 1;
  const said = prompt.slice(start, end).map(({ content }) => textOf(content));
  return { start, end, said: said.filter((text) => text.trim()) };
}

/** None in a later step of a tool loop, since its first step stored them. */
function userTurns({ prompt }: Params): Pick<Event, "role" | "text">[] {
  const { end, said } = lastTurn(prompt);
  const isLater = prompt
    .slice(end)
    .some(({ role, content }) => role === "assistant" && content.some(({ type }) => type === "tool-call"));
  return isLater ? [] : said.map((text) => ({ role: "user", text: text.toWellFormed() }));
}

/** None for a reply that broke off, or for structured output, which is not said to anyone. */
function replyTurns(
  { responseFormat }: Params,
  text: string,
  finish: string,
): Pick<Event, "role" | "text">[] {
  const isSaid = text.trim() && responseFormat?.type !== "json" && !CUT_OFF.includes(finish);
  return isSaid ? [{ role: "assistant", text: text.toWellFormed() }] : [];
}

/** Without files, reasoning, and tools' calls and results. */
function textOf(content: string | readonly { type: string; text?: string }[]): string {
  if (typeof content === "string") return content;
  return content.flatMap(({ type, text }) => (type === "text" && text ? [text] : [])).join("\n");
}

function warn(error: Error): void {
  console.warn(`mnemolog: ${error.message}`);
}
