import { get, post, session } from "./api.js";
import { attempt, badge, bars, card, field, fill, h, paged, pick, quiet, said, show, when } from "./elements.js";
import { summary } from "./memories.js";

const LEVELS = { L1: "recent turns", L2: "search", L3: "flow" };
const text = (more) => h("input", { autocomplete: "off", ...more });

export function recall(page) {
  const [user, query, conversation, flow] = [text({ required: true, value: session.user }), text({ required: true }), text({ size: 10 }), text({ size: 8 })];
  const [topK, result] = [h("input", { type: "number", min: 1, max: 200, value: 10, required: true }), h("div.split")];
  const ask = () => show(result, async () => answerOf(await post("recall", {
    user_id: (session.user = user.value), query: query.value, top_k: Number(topK.value), explain: true,
    session_id: conversation.value || undefined, flow: flow.value || undefined,
    timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  })));
  fill(page, h("form.card.row", { onsubmit: attempt(ask) }, field("User id", user), field("Query", query, true),
    field("Session", conversation), field("Flow", flow), field("Results", topK), h("button.primary", {}, "Recall")), result);
}

function answerOf({ memories, trace, context, degraded }) {
  const results = memories.map((memory, place) => {
    const parts = Object.entries(memory.explanation ?? {}).filter(([, part]) => Math.abs(part) >= 0.005).sort((a, b) => b[1] - a[1]);
    return h("li", {}, summary(memory),
      h("details", { open: place === 0 }, h("summary", {}, `Score ${memory.score?.toFixed(2) ?? "not given"}`), bars(parts, 2)));
  });
  const levels = Object.entries(LEVELS).map(([level, name]) => (level === trace.level ? badge(`✓ ${level} ${name}`, "accent") : quiet(`${level} ${name}`)));
  const steps = trace.steps.map((step) => [[step.name, step.source, step.count].filter((part) => part != null).join(" · "), step.milliseconds]);
  return [
    card("Results", results.length ? h("ol.list", {}, results) : quiet("Nothing was found.")),
    h("div.stack", {},
      card("Trace", h("div.row", {}, levels, degraded.map((part) => badge(`without ${part}`, "bad"))),
        h("p", {}, quiet(trace.cues.length && `Cues: ${trace.cues.join(", ")}`, trace.threshold && `threshold ${trace.threshold}`, trace.rewritten)),
        h("h3", {}, "Steps, in milliseconds"), bars(steps, 1)),
      card("Context for the prompt", context ? h("pre", {}, said(context)) : quiet("Empty."))),
  ];
}

export async function pastRecalls(page) {
  const [user, agent, until] = [text({ value: session.user }), text(), h("input", { type: "datetime-local", step: 1 })];
  const [list, detail] = [h("div"), h("div", {}, quiet("Choose a recall to see what it gave."))];
  const search = () => {
    const query = { kind: "read", user_id: (session.user = user.value), agent: agent.value, until: until.value && new Date(until.value).toISOString() };
    return show(list, () => paged(async (cursor) => {
      const found = await get("audit", { ...query, cursor });
      return [found.entries.filter((entry) => entry.op === "recall" && entry.details.query !== undefined).map((entry) =>
        pick(() => fill(detail, seen(entry)), said(entry.details.query), quiet(entry.agent, entry.user_id, when(entry.time)))), found.next_cursor];
    }, "No recall matches."));
  };
  fill(page, h("form.card.row", { onsubmit: attempt(search) }, field("User id", user, true), field("Agent", agent), field("Before", until), h("button.primary", {}, "Search")),
    h("div.split", {}, card("Recalls", list), card("As the agent saw it", detail)));
  await search();
}

function seen(entry) {
  const given = entry.memories.map((memory) => h("li", {}, memory.text === null ? quiet("Deleted since.") : said(memory.text), quiet(`version ${memory.version}`, memory.id)));
  return [
    given.length ? h("ol.list", {}, given) : quiet("It was given nothing."),
    h("details", {}, h("summary", {}, "The request"), h("pre", {}, JSON.stringify(entry.details, null, 2))),
  ];
}
