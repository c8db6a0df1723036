// One memory, as it is now: its fields, the words that it came from, and its versions.

import { get, may } from "../lib/api.js";
import { useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/html.js";
import { exactly, t, when } from "../lib/language.js";
import { move } from "../lib/place.js";
import { actionWord, kindWord, sourceWord, toneOf, visibilityWord } from "../lib/words.js";
import { Badge, Button, Empty, Facts, Link, Meta, Notice, Raw, Said } from "../parts/controls.js";
import { Dialog, toast } from "../parts/dialog.js";
import { Loaded } from "../parts/loading.js";
import { Changes, isQuotation, Status, Summary, valueText } from "../parts/memory.js";
import { Correct, Delete, RollBack } from "./mending.js";

const VERSIONS_AT_ONCE = 20;

const isHeld = (memory) => ["pending", "quarantined"].includes(memory.status);

export function MemoryDrawer({ id, fromPast, onChange }) {
  const loaded = useLoad(async (signal) => {
    const [memory, { versions }] = await Promise.all([get(`memories/${id}`, {}, signal), get(`memories/${id}/history`, {}, signal)]);
    return { memory, versions };
  }, [id]);
  const [{ act, to, outcome }, setState] = useState({});
  const close = () => move({ memory: undefined });
  function done(result) {
    setState({ outcome: result });
    loaded.reload();
    onChange();
  }
  function deleted() {
    close();
    toast(t("The memory is deleted."));
    onChange();
  }
  const cancel = () => {
    setState({});
    loaded.reload();
  };
  return html`
    <${Dialog} drawer title=${t("Memory")} onClose=${close}>
      ${fromPast && html`<p class="quiet">${t("This is the memory as it is now. Its earlier states are under Versions.")}</p>`}
      ${outcome && html`<${Notice} tone=${outcome.tone} title=${outcome.message} focus=${outcome} />`}
      <${Loaded} of=${loaded}>${({ memory, versions }) => {
        const mends = may(memory.user_id === null ? "administer" : "write") && !isHeld(memory);
        return html`
          <p class="lead"><${Said} text=${memory.text} /></p>
          <div class="actions">
            ${mends && html`
              <${Button} tone="primary" off=${loaded.busy} onClick=${() => setState({ act: "correct" })}>${t("Correct")}<//>
              <${Button} off=${loaded.busy} onClick=${() => setState({ act: "delete" })}>${t("Delete…")}<//>`}
            ${may("audit") && isHeld(memory) && html`<${Link} class="button primary" page="reviews" fields=${{ review: id }}>${t("Review it")}<//>`}
            ${may("audit") && html`<${Link} class="button" page="audit" fields=${{ memory: id }}>${t("Who read or changed this")}<//>`}
          </div>
          <${Fields} memory=${memory} />
          ${(memory.fact || memory.inferred || isQuotation(memory)) && html`<${Origins} memory=${memory} />`}
          <${Versions} versions=${versions} onRollBack=${mends && may("administer") && ((version) => loaded.busy || setState({ act: "roll", to: version }))} />
          <${Raw} value=${memory} />
          ${act === "correct" && html`<${Correct} memory=${memory} onDone=${done} onClose=${cancel} />`}
          ${act === "delete" && html`<${Delete} memory=${memory} onDone=${deleted} onClose=${cancel} />`}
          ${act === "roll" && html`<${RollBack} memory=${memory} to=${to} onDone=${done} onClose=${cancel} />`}`;
      }}<//>
    <//>`;
}

function Fields({ memory }) {
  const said = (text) => text && html`<${Said} text=${text} />`;
  const keyed = memory.key !== null && !isQuotation(memory);
  return html`<${Facts} rows=${[
    [t("Status"), html`<${Status} status=${memory.status} />`],
    keyed && [t("Key"), said(memory.key)],
    keyed && memory.value !== null && [t("Value"), said(valueText(memory.value))],
    Object.keys(memory.metadata).length > 0 && [t("Metadata"), said(JSON.stringify(memory.metadata))],
    [t("Source"), html`<${Meta} items=${[kindWord(memory.kind), sourceWord(memory.source), memory.agent_id, when(memory.time)]} />`],
    [t("Speaker"), said(memory.speaker)],
    [t("Session"), said(memory.session_id)],
    [t("Visible to"), [visibilityWord(memory.visibility), memory.shared_with.join(", ")].filter(Boolean).join(": ")],
    [t("Expires"), memory.expires_at && exactly(memory.expires_at)],
  ]} />`;
}

// The turns from which a fact was derived. They have its events' ids, and no key.
function Origins({ memory }) {
  const turns = useLoad(async (signal) => {
    const filters = JSON.stringify({ event_id: { $in: memory.sources.slice(-10) }, key: null, status: { $in: ["active", "superseded", "expired"] } });
    const whose = memory.user_id === null ? { visibility: "tenant" } : { user_id: memory.user_id };
    return (await get("memories", { ...whose, filters, order: "newest", limit: 10 }, signal)).memories.filter(({ id }) => id !== memory.id);
  }, [memory.sources]);
  return html`
    <h3>${t("What was said")}</h3>
    <${Loaded} of=${turns}>${(found) => (found.length
      ? found.map((turn) => html`<blockquote key=${turn.id}><${Summary} memory=${turn} /></blockquote>`)
      : html`<${Empty}>${t("No turn of a conversation is kept for it.")}<//>`)}
    <//>`;
}

// A late version never was current, so it neither leads the list nor is compared with its neighbours.
function Versions({ versions, onRollBack }) {
  const [count, setCount] = useState(VERSIONS_AT_ONCE);
  const standing = versions.filter(({ action }) => action !== "backfilled");
  const latest = standing.at(-1);
  const ordered = [latest, ...versions.filter((version) => version !== latest).reverse()].filter(Boolean);
  return html`
    <h3>${t("Versions")}</h3>
    <ol class="timeline">
      ${ordered.slice(0, count).map((version) => html`
        <${Version} key=${version.version} version=${version} before=${standing[standing.indexOf(version) - 1]} latest=${version === latest} onRollBack=${onRollBack} />`)}
    </ol>
    ${count < ordered.length && html`<div><${Button} onClick=${() => setCount(count + VERSIONS_AT_ONCE)}>${t("Show more")}<//></div>`}`;
}

function Version({ version, before, latest, onRollBack }) {
  const { action, rule } = version;
  const name = t("Version {n}", { n: version.version });
  const made = rule === "rollback" ? t("Rolled back") : rule === "patch" ? t("Corrected") : actionWord(action);
  const comparable = before && before.action !== "redacted";
  const returns = onRollBack && !latest && !["redacted", "backfilled"].includes(action);
  return html`
    <li class=${latest ? "done" : ""}>
      <div class="line">
        <strong>${name}</strong><${Badge} tone=${toneOf(action)}>${made}<//>${latest && html`<${Status} status=${version.status} />`}
        ${returns && html`<${Button} tone="plain small" onClick=${() => onRollBack(version.version)}>${t("Roll back to version {n}", { n: version.version })}<//>`}
      </div>
      ${action === "redacted" ? html`<p class="quiet">${t("Its content was deleted or erased.")}</p>` : html`
        <${Meta} items=${[version.agent_id, t("Stored {time}", { time: exactly(version.updated_at) }), t("True from {time}", { time: when(version.time) })]} />
        ${action === "backfilled" && html`<p>${t("A later value was already known, so this one only joined the history.")}</p>`}
        ${comparable ? html`<${Changes} brief before=${{ ...before, status: version.status }} after=${version} />` : html`<${Content} version=${version} />`}`}
    </li>`;
}

function Content({ version: { text, value, fact } }) {
  const apart = value !== null && !fact && !text.includes(valueText(value));
  return html`<p><${Said} text=${text} /></p>${apart && html`<p><code><${Said} text=${valueText(value)} /></code></p>`}`;
}
