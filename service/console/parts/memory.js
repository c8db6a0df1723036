// A memory in a list, its fields, and what differs between two of its states.

import { html } from "../lib/html.js";
import { exactly, languageOf, number, t, when } from "../lib/language.js";
import { kindWord, sourceWord, statusWord, toneOf, visibilityWord } from "../lib/words.js";
import { Badge, Facts, Meta, Said } from "./controls.js";
import { Difference, visibly } from "./difference.js";

export const isQuotation = (memory) => memory.intent === "~finding";
export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const owner = (memory) => memory.user_id ?? t("Everyone");

export const Status = ({ status }) => html`<${Badge} tone=${toneOf(status)}>${statusWord(status)}<//>`;

export function Summary({ memory, withOwner }) {
  const value = memory.value !== null && !memory.fact && !isQuotation(memory) && valueText(memory.value);
  const facts = [
    withOwner && owner(memory), kindWord(memory.kind), memory.role === "assistant" ? t("From the assistant") : sourceWord(memory.source),
    memory.agent_id, when(memory.time), memory.version > 1 && t("Version {n}", { n: memory.version }),
  ];
  return html`
    <${Said} text=${memory.text} clamp />
    ${value && !memory.text.includes(value) && html`<code><${Said} text=${value} clamp /></code>`}
    <span class="line">${memory.status !== "active" && html`<${Status} status=${memory.status} />`}<${Meta} items=${facts} /></span>`;
}

// Each field's name, and how it reads. The first five are shown even where they do not differ.
const FIELDS = [
  [t("Text"), (memory) => memory.text],
  [t("Key"), (memory) => (isQuotation(memory) ? undefined : (memory.key ?? undefined))],
  [t("Value"), (memory, typed) => (memory.value === null ? undefined : typed ? JSON.stringify(memory.value) : valueText(memory.value))],
  [t("Metadata"), (memory) => (Object.keys(memory.metadata).length ? JSON.stringify(memory.metadata, null, 1) : undefined)],
  [t("Visible to"), (memory) => [visibilityWord(memory.visibility), memory.shared_with.join(", ")].filter(Boolean).join(": ")],
  [t("Status"), (memory) => statusWord(memory.status)],
  [t("Source"), (memory) => sourceWord(memory.source)],
  [t("Kind"), (memory) => kindWord(memory.kind)],
  [t("Speaker"), (memory) => memory.speaker ?? undefined],
  [t("Importance"), (memory) => number(memory.importance, 2)],
  [t("Confidence"), (memory) => number(memory.confidence, 2)],
  [t("Expires"), (memory) => (memory.expires_at ? exactly(memory.expires_at) : undefined)],
];
const MAIN_FIELDS = 5;

// With no `before`, the fields of `after`. With `brief`, only those that differ.
export function Changes({ before, after, brief }) {
  const typed = before && before.value !== null && typeof before.value !== typeof after.value; // "1" is not 1
  const rows = FIELDS.map(([name, read], at) => {
    const now = read(after, typed);
    const was = before ? read(before, typed) : now;
    if (was !== now) return [name, html`<${Difference} before=${was} after=${now} />`];
    const shown = !brief && now !== undefined && (at < MAIN_FIELDS || (!before && name === t("Speaker")));
    return shown && [name, html`<bdi class="said" lang=${languageOf(now)}>${visibly(now)}</bdi>`];
  });
  return rows.some(Boolean) ? html`<${Facts} rows=${rows} />` : html`<p class="quiet">${t("Its content is the same.")}</p>`;
}
