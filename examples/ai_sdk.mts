// A model of the Vercel AI SDK that remembers from one conversation to the next.

import { generateText, wrapLanguageModel } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { Client } from "mnemolog";
import { memoryMiddleware } from "mnemolog/ai";

// Stands in for your provider's model, so that this runs with no key.
const provided = new MockLanguageModelV3({
  doGenerate: {
    content: [{ type: "text", text: "Noted." }],
    finishReason: { unified: "stop", raw: "stop" },
    usage: { inputTokens: {}, outputTokens: {} } as never,
    warnings: [],
  },
});

const client = new Client();
const modelFor = (user_id: string, session_id: string) =>
  wrapLanguageModel({
    model: provided,
    middleware: memoryMiddleware(client, { user_id, session_id }),
  });

await generateText({
  model: modelFor("bob", "monday"),
  prompt: "I am allergic to peanuts",
});
await generateText({
  model: modelFor("bob", "friday"),
  prompt: "What shall I cook?",
});
console.log(
  "On Friday the model gets:",
  provided.doGenerateCalls.at(-1)?.prompt[0]?.content,
);
