// A person's export as one page that they can read and print. It has no script, and loads nothing.

import { languageTag, number, t, withZone } from "../lib/language.js";
import { actionWord, operationWord, sourceWord, statusWord } from "../lib/words.js";
import { valueText } from "../parts/memory.js";

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; color: #17202a; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
th, td { text-align: left; vertical-align: top; padding: .4rem .6rem; border-bottom: 1px solid #d5dae0; white-space: pre-wrap; overflow-wrap: anywhere }
th:first-child { width: 46% }
h2 { margin-top: 2.5rem }`;

// Only `element` makes markup. Any other content is escaped.
class Markup extends String {}
const escaped = (text) => String(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
function element(tag, ...children) {
  return new Markup(`<${tag}>${children.flat().map((each) => (each instanceof Markup ? each : escaped(each))).join("")}</${tag}>`);
}

function section(title, about, columns, rows) {
  const line = (tag, cells) => element("tr", cells.map((cell) => element(tag, element("bdi", cell ?? ""))));
  const table = element("table", element("thead", line("th", columns)), element("tbody", rows.map((cells) => line("td", cells))));
  return element("section", element("h2", `${title} (${number(rows.length)})`), element("p", about), rows.length ? table : element("p", t("Nothing.")));
}

function content({ text: said, key, value, metadata, speaker }) {
  const text = said ?? "";
  return [
    speaker ? `${speaker}: ${text}` : text,
    value !== undefined && value !== null && !text.includes(valueText(value)) && `${key ?? t("Value")}: ${valueText(value)}`,
    Object.keys(metadata ?? {}).length > 0 && JSON.stringify(metadata),
  ].filter(Boolean).join("\n");
}

export function readablePage([header, ...lines], reference) {
  const ofType = (type) => lines.filter((line) => line.type === type);
  const memories = ofType("memory").map(({ memory }) => [content(memory), withZone(memory.time), sourceWord(memory.source), statusWord(memory.status)]);
  const writes = ofType("event").flatMap(({ event, changes, recorded_at, agent_id }) => {
    const versions = changes.filter(({ record, action }) => record && ["created", "updated", "retracted", "backfilled"].includes(action));
    const written = event ? [[content(event), operationWord("event")]] : versions.map(({ record, action }) => [content(record), actionWord(action)]);
    return written.map(([text, what]) => [text, withZone(recorded_at), agent_id, what]);
  });
  const reads = ofType("read").map(({ request, time, agent_id, op, versions }) => [
    [operationWord(op), request.query ?? request.search].filter(Boolean).join(": "), withZone(time), agent_id, number(versions.length),
  ]);
  const states = ofType("state").map(({ state }) => [JSON.stringify(state)]);
  const title = t("What we remember about you");
  const body = element("main",
    element("h1", title),
    element("p", t("This is what the memory of our AI agents held under the id “{user}” on {time}. Reference: {reference}.", { user: header.user_id, time: withZone(header.exported_at), reference })),
    section(t("Memories"), t("What is stored now. Agents are normally given only the current ones."), [t("Text"), t("Time"), t("Source"), t("Status")], memories),
    section(t("History"), t("What was written about you, and each later change."), [t("Text"), t("Time"), t("Agent"), t("Kind")], writes),
    section(t("Reads"), t("Each time that an agent or a member of staff looked at your memories."), [t("Kind"), t("Time"), t("Agent"), t("Memories")], reads),
    states.length ? section(t("Sessions"), t("Notes that are kept only during a conversation."), [t("Text")], states) : "");
  return `<!doctype html><html lang="${languageTag}"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">${element("title", title)}<style>${STYLE}</style>${body}</html>`;
}
