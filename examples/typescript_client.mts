// Write, recall and list from TypeScript. Run `eval "$(mnemolog env)"` first.

import { Client } from "mnemolog";

const memory = new Client();
await memory.remember({
  user_id: "alice",
  session_id: "monday",
  text: "I live in Shanghai",
});
await memory.remember({
  user_id: "alice",
  session_id: "friday",
  text: "I moved to Berlin",
});

const { context } = await memory.recall({
  user_id: "alice",
  query: "Where does she live?",
});
console.log(context);

for await (const { session_id, memories } of memory.sessions({
  user_id: "alice",
})) {
  console.log(`${session_id} has ${memories} memories`);
}
