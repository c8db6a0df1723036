import { get, post, session } from "./api.js";
import { badge, button, card, fill, h, live, number, quiet, table, when } from "./elements.js";

const SAMPLES = 30;
const JOBS = {
  ingest: "Decides events into Postgres",
  embed: "Gives memories their vectors",
  milvus: "Keeps Milvus current",
  cache: "Keeps recent turns in Valkey",
  erasure: "Carries erasures through",
  archive: "Erases from the archive",
  audit: "Signs the log, reconciles Milvus",
  upkeep: "Expires and consolidates",
  distil: "Draws facts with a model",
  check: "Checks sensitive changes",
};

export function pipeline(page) {
  const [health, stages, letters] = [h("div"), h("div.tiles"), h("div")];
  fill(page, card("Health", health), stages, session.me.role === "admin" && card("Dead letters", letters));
  live(page, 2, async () => fill(health, healthOf(await get("status"))));
  if (session.audits) live(page, 2, watchStages(stages));
  if (session.me.role === "admin") live(page, 5, watchLetters(letters));
}

function healthOf({ parts, pending }) {
  const count = (value) => (value === null ? "unknown" : number(value));
  return [
    h("div.row", {}, Object.entries(parts).map(([name, part]) => badge(`${part.healthy ? "✓" : "✗"} ${name}`, part.healthy ? "good" : "bad"))),
    Object.entries(parts).filter(([, part]) => !part.healthy).map(([name, part]) => h("p", {}, `${name}: ${part.detail}`)),
    h("p", {}, quiet(`Undecided records: ${count(pending.events)}`, `memories on their way to Milvus: ${count(pending.vectors)}`)),
  ];
}

function watchStages(node) {
  const seen = {};
  const order = (name) => [...Object.keys(JOBS), name].indexOf(name);
  return async () => {
    const { stages } = await get("pipeline");
    const now = performance.now() / 1000;
    fill(node, Object.keys(stages).sort((a, b) => order(a) - order(b)).map((name) => {
      const { handled, lag, workers } = stages[name];
      const last = seen[name] ?? { handled, at: 0, rates: Array(SAMPLES).fill(0) };
      const rates = [...last.rates.slice(1), Math.max(0, handled - last.handled) / (now - last.at)];
      seen[name] = { handled, at: now, rates };
      const peak = Math.max(...rates, 1);
      return h("section.card", { "aria-label": name },
        h("div.row.spread", {}, h("strong", {}, name), workers ? quiet(`${workers} worker${workers > 1 ? "s" : ""}`) : badge("no worker", "bad")),
        h("div", {}, h("span.figure", {}, number(rates.at(-1), 1)), quiet(" records/s")),
        h("div.spark", { "aria-hidden": "true" }, rates.map((rate) => h("span", { style: { height: `${(100 * rate) / peak}%` } }))),
        badge(`lag ${number(lag)}`, lag > 100 ? "warn" : ""), h("p", {}, quiet(JOBS[name])));
    }));
  };
}

function watchLetters(node) {
  let shown;
  async function refresh() {
    const found = (await get("dead-letters", { limit: 50 })).dead_letters;
    if (shown === (shown = JSON.stringify(found))) return; // redrawing would take the keyboard's focus away
    const retry = (letter) => button("Retry", () => post(`dead-letters/${letter.id}/retry`).then(refresh));
    fill(node, table(["Record", "Time", "Cause", "Detail", "Retry"], found.map((letter) => [
      h("code", {}, letter.id), when(letter.time), badge(letter.cause, "bad"), letter.detail,
      letter.retried_at ? quiet(when(letter.retried_at)) : letter.retryable ? retry(letter) : quiet("not possible"),
    ]), "None."));
  }
  return refresh;
}
