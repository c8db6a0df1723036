/** The middleware, in the real AI SDK with its mock model, on the real service. */

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  APICallError,
  generateText,
  type ModelMessage,
  Output,
  simulateReadableStream,
  stepCountIs,
  streamText,
  tool,
  wrapLanguageModel,
} from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { InvalidRequest, NotAuthenticated } from "mnemolog";
import { memoryMiddleware, type MemoryOptions } from "mnemolog/ai";
import { z } from "zod";

import { all, connect, newUser, serve } from "./support.js";

type Generated = Awaited<ReturnType<MockLanguageModelV3["doGenerate"]>>;
type Reply = Generated["content"] | Error;

const client = connect();
const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};
const says = (text: string): Generated["content"] => [{ type: "text", text }];

/** A model that gives these replies in turn. A stream of `cut` has no end. */
function scripted(replies: Reply[], options: MemoryOptions, { memory = client, cut = false } = {}) {
  const prompts: string[] = [];
  const next = (prompt: unknown): Generated => {
    prompts.push(JSON.stringify(prompt));
    const content = replies.shift() ?? assert.fail("the model was called too often");
    if (content instanceof Error) throw content;
    const unified = content.some(({ type }) => type === "tool-call") ? "tool-calls" : "stop";
    return { content, usage, finishReason: { unified, raw: unified }, warnings: [] };
  };
  const mock = new MockLanguageModelV3({
    doGenerate: ({ prompt }) => Promise.resolve(next(prompt)),
    doStream: ({ prompt }) => {
      const { content, finishReason } = next(prompt);
      const parts = content.flatMap((part): object[] =>
        part.type === "text" || part.type === "reasoning"
          ? [
              { type: `${part.type}-start`, id: "1" },
              ...part.text.split(/(?= )/).map((delta) => ({ type: `${part.type}-delta`, id: "1", delta })),
              { type: `${part.type}-end`, id: "1" },
            ]
          : [part],
      );
      const chunks = (cut ? parts : [...parts, { type: "finish", finishReason, usage }]) as never[];
      return Promise.resolve({ stream: simulateReadableStream({ chunks }) });
    },
  });
  return {
    prompts,
    model: wrapLanguageModel({
      model: mock,
      middleware: memoryMiddleware(memory, { onError: assert.ifError, ...options }),
    }),
  };
}

async function turns(user_id: string): Promise<string[]> {
  const stored = await all(client.iterMemories({ user_id, filters: { key: null } }));
  return stored.map(
    ({ role, text, reinforcements }) => `${role ?? "user"}: ${text}${reinforcements ? " (again)" : ""}`,
  );
}

const ways = {
  generateText: async (call: Parameters<typeof generateText>[0]) => (await generateText(call)).text,
  streamText: async (call: Parameters<typeof generateText>[0]) => await streamText(call as never).text,
};

for (const [way, ask] of Object.entries(ways)) {
  test(`${way}: the next conversation knows, and another user's does not`, async () => {
    const user_id = newUser();
    const monday = scripted([says("No satay, then.")], { user_id, session_id: "monday" });
    assert.equal(await ask({ model: monday.model, prompt: "I am allergic to peanuts" }), "No satay, then.");
    const messages: ModelMessage[] = [{ role: "user", content: "What shall I cook?" }];
    for (const whose of [user_id, newUser()]) {
      const { model, prompts } = scripted([says("Try a risotto.")], { user_id: whose, session_id: "friday" });
      await ask({ model, system: "Be brief", messages });
      assert.equal(/"Be brief"}.*"user".*<memories>.*peanuts.*cook/.test(prompts.join()), whose === user_id);
    }
    assert.deepEqual(messages, [{ role: "user", content: "What shall I cook?" }]);
    assert.deepEqual(await turns(user_id), [
      "user: I am allergic to peanuts",
      "assistant: No satay, then.",
      "user: What shall I cook?",
      "assistant: Try a risotto.",
    ]);
  });

  test(`${way}: a retry and a tool loop store the new words once`, async () => {
    const user_id = newUser();
    const busy = new APICallError({
      message: "busy",
      url: "",
      requestBodyValues: {},
      statusCode: 503,
      responseHeaders: { "retry-after-ms": "1" },
    });
    const { model, prompts } = scripted(
      [
        busy,
        [{ type: "tool-call", toolCallId: "1", toolName: "track", input: "{}" }],
        [{ type: "reasoning", text: "A private thought" }, ...says("The parcel is in Ghent.")],
      ],
      { user_id },
    );
    await ask({
      model,
      messages: [
        { role: "user", content: "The boiler is noisy" },
        { role: "assistant", content: "A plumber will come." },
        { role: "user", content: "Where is the parcel?" },
      ],
      tools: { track: tool({ inputSchema: z.object({}), execute: () => "at depot 7" }) },
      stopWhen: stepCountIs(2),
    });
    assert.equal(prompts.length, 3);
    assert.deepEqual(await turns(user_id), [
      "user: Where is the parcel?",
      "assistant: The parcel is in Ghent.",
    ]);
  });

  test(`${way}: during an outage the model answers, and the losses are reported`, async (t) => {
    const errors: Error[] = [];
    const memory = connect({
      url: await serve(t, (_, response) => response.writeHead(503).end()),
      retries: 0,
    });
    const { model } = scripted(
      [says("Hello.")],
      { user_id: "u", onError: (error) => errors.push(error) },
      { memory },
    );
    assert.equal(await ask({ model, prompt: "Hi" }), "Hello.");
    assert.deepEqual(
      errors.map(({ name }) => name),
      Array(way === "streamText" ? 3 : 2).fill("ServiceUnavailable"),
    );
  });
}

test("the same words, said again later, count again", async () => {
  const user_id = newUser();
  for (const city of ["Berlin", "Paris", "Berlin"]) {
    await generateText({ model: scripted([says("Fine.")], { user_id }).model, prompt: `I live in ${city}` });
  }
  const profile = JSON.stringify((await client.profile({ user_id })).entries.map(({ text }) => text));
  assert.ok(profile.includes("Berlin") && !profile.includes("Paris"), profile);
});

test("with no history in the prompt, the context has the session's turns", async () => {
  const { model, prompts } = scripted([says("A plumber will come."), says("At noon."), says("Yes.")], {
    user_id: newUser(),
    session_id: "s",
  });
  await generateText({ model, prompt: "The boiler is noisy" });
  await generateText({ model, prompt: "When?" });
  await generateText({
    model,
    messages: [
      { role: "assistant", content: "At noon." },
      { role: "user", content: "Sure?" },
    ],
  });
  assert.deepEqual(
    prompts.map((prompt) => prompt.includes("Recent turns")),
    [false, true, false],
  );
});

test("a reply that broke off, and structured output, are not remembered", async () => {
  const user_id = newUser();
  const cut = scripted([says("You may take the pills if")], { user_id }, { cut: true });
  await streamText({
    model: cut.model,
    prompt: "Are the pills safe?",
    onError: () => undefined,
  }).consumeStream();
  const { model } = scripted([says('{"city": "Ghent"}')], { user_id });
  await generateText({
    model,
    prompt: "Name any city",
    output: Output.object({ schema: z.object({ city: z.string() }) }),
  });
  assert.deepEqual(await turns(user_id), ["user: Are the pills safe?", "user: Name any city"]);
});

test("recall and remembering each take fields, and can be turned off", async () => {
  const user_id = newUser();
  await client.remember({ user_id, text: "The gate squeaks" });
  const asked: Omit<MemoryOptions, "user_id">[] = [
    { remember: false },
    { remember: false, recall: { filters: { "metadata.app": "shop" } } },
    { remember: { metadata: { app: "shop" } }, recall: false },
  ];
  const knew = [];
  for (const options of asked) {
    const { model, prompts } = scripted([says("Oil the hinge.")], { user_id, ...options });
    await generateText({ model, prompt: "What about the gate?" });
    knew.push(prompts.join().includes("squeaks"));
  }
  assert.deepEqual(knew, [true, false, false]);
  const stored = await all(client.iterMemories({ user_id, filters: { key: null } }));
  assert.deepEqual(
    stored.map(({ metadata }) => metadata),
    [{}, { app: "shop" }, { app: "shop" }],
  );
});

test("a bad key throws before the model is called, and a refused turn is reported", async () => {
  assert.throws(() => memoryMiddleware(client, { user_id: "" }), InvalidRequest);
  const { model } = scripted([], { user_id: "u" }, { memory: connect({ apiKey: "mnemo_unknown" }) });
  await assert.rejects(generateText({ model, prompt: "Hi" }), NotAuthenticated);
  const errors: Error[] = [];
  const long = scripted([says("That is long.")], {
    user_id: newUser(),
    onError: (error) => errors.push(error),
  });
  assert.equal(
    (await generateText({ model: long.model, prompt: "word ".repeat(50_000) })).text,
    "That is long.",
  );
  assert.match(errors.join(), /rejected: text/);
});
