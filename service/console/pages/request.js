// One path for a person's request: find them and their mentions, export, see what would go, and erase.

import { download, Failure, get, orNull, parseJson, post, randomId, request } from "../lib/api.js";
import { pick, useAction, useFields, useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/html.js";
import { plural, t } from "../lib/language.js";
import { forgetUser, go, move } from "../lib/place.js";
import { Button, Card, Check, Empty, Facts, Field, Form, Heading, Link, Notice, Said } from "../parts/controls.js";
import { Confirm } from "../parts/dialog.js";
import { Loaded, Problem } from "../parts/loading.js";
import { Summary } from "../parts/memory.js";
import { readablePage } from "./readable-export.js";

const numbered = (n, title) => html`<span class="rank" aria-hidden="true">${n}</span>${title}`;
const newReference = () => `REQ-${new Date().toISOString().slice(0, 10)}-${randomId(3)}`;

export function NewRequest({ place }) {
  const [fields, bind] = useFields(pick(place, "user", "reference", "names"));
  // Every request gets a reference before it is sent, so that sending it again finds the first.
  const find = () => move({ ...fields, reference: fields.reference.trim() || newReference(), step: "found", chosen: [], asked: Date.now() });
  const edited = Object.keys(fields).some((name) => fields[name] !== place[name]);
  return html`
    <${Heading} back=${["erasures", t("Privacy requests")]} title=${t("New request")} about=${t("Nothing is erased until you confirm the last step.")} />
    <div class="stack steps">
      <${Card} title=${numbered(1, t("Find the person"))}>
        <${Form} class="stack" onSubmit=${find}>
          <div class="fields">
            <${Field} label=${t("User id")} required=${!fields.names.trim()} hint=${t("Leave it empty for someone whom others only mention.")} ...${bind("user")} />
            <${Field} label=${t("Reference")} hint=${t("Such as a ticket number. It is kept, so put no name in it.")} ...${bind("reference")} />
          </div>
          <${Field} label=${t("Names and contact details")} rows="3" ...${bind("names")}
            hint=${t("One on each line: full name, nicknames, email, phone. Other people's memories are searched for them.")} />
          <div><${Button} submit tone="primary">${t("Find")}<//></div>
        <//>
      <//>
      ${place.step === "found" && !edited && html`<${Found} key=${place.asked} place=${place} />`}
    </div>`;
}

async function findMentions(names, user, signal) {
  const terms = names.split("\n").map((name) => name.trim()).filter(Boolean);
  if (!terms.length) return null;
  const found = [];
  let cursor;
  do {
    const page = await post("mentions", { terms, cursor, limit: 1000 }, signal);
    found.push(...page.memories.filter((memory) => memory.user_id !== user));
    cursor = page.next_cursor;
  } while (cursor);
  return found;
}

function Found({ place }) {
  const { user, names, reference } = place;
  const found = useLoad(async (signal) => {
    const [earlier, own] = await Promise.all([
      orNull(get("erasures", { reference }, signal)),
      user && post("erasures", { scope: "user", user_id: user, dry_run: true }, signal),
    ]);
    const known = Boolean(own && own.counts.users);
    const similar = user && !known ? (await get("users", { prefix: user.trim(), limit: 5 }, signal)).users : [];
    return { earlier, own, known, similar, mentions: await findMentions(names, user, signal) };
  }, [user, names, reference]);
  return html`
    <${Loaded} of=${found}>${({ earlier, own, known, similar, mentions }) => html`
      ${earlier && html`
        <${Notice} tone="warn" title=${t("An erasure with this reference exists already.")}>
          <p><${Link} page="erasures" fields=${{ erasure: earlier.id }}>${t("Open that erasure")}<//></p>
        <//>`}
      ${known && html`<${Notice} tone="good" focus title=${plural(own.counts.memories, "Found, with 1 memory.", "Found, with {n} memories.")}><p>${t("That counts replaced, held and private ones too.")}</p><//>`}
      ${user && !known && html`
        <${Notice} tone="warn" focus title=${t("No one has exactly this user id.")}>
          ${own.warning && html`<p>${t("There is an id that differs only in its capitals or accents.")}</p>`}
          <div class="actions">
            ${similar.map(({ user_id }) => html`<${Button} onClick=${() => move({ user: user_id })}>${t("Use {id}", { id: user_id })}<//>`)}
          </div>
        <//>`}
      <${Mentions} mentions=${mentions} chosen=${place.chosen} />
      <${Export} user=${known && user} reference=${reference} />
      <${Erase} user=${user} reference=${reference} ids=${place.chosen.filter((id) => mentions?.some((memory) => memory.id === id))} />`}
    <//>`;
}

function Mentions({ mentions, chosen }) {
  const choose = (ids) => move({ chosen: ids }, { replace: true });
  return html`
    <${Card} title=${numbered(2, t("Choose the mentions to erase"))}>
      ${!mentions?.length ? html`<${Empty}>${mentions ? t("No one else's memories have these names.") : t("No names were given, so other people's memories were not searched.")}<//>` : html`
        <p class="quiet">${t("These belong to other people. A memory that you tick is erased whole, so check that it means this person.")}</p>
        <${Check} label=${html`<strong>${plural(mentions.length, "Select the 1 mention", "Select all {n} mentions")}</strong>`}
          checked=${mentions.every(({ id }) => chosen.includes(id))} onChange=${(checked) => choose(checked ? mentions.map(({ id }) => id) : [])} />
        <ul class="given scrolls">
          ${mentions.map((memory) => html`
            <li key=${memory.id}>
              <${Check} label=${html`<${Summary} memory=${memory} withOwner />`} checked=${chosen.includes(memory.id)}
                onChange=${(checked) => choose(checked ? [...chosen, memory.id] : chosen.filter((id) => id !== memory.id))} />
            </li>`)}
        </ul>`}
    <//>`;
}

// An export is whole only if its last line says so.
async function wholeExport(user) {
  const text = await request("GET", "export", { query: { user_id: user }, raw: true });
  const lines = text.trimEnd().split("\n");
  const last = parseJson(lines.at(-1));
  if (last.type !== "end") throw new Failure(t("The export was cut short, so it was not saved. Try again."), 0, last.detail);
  return { text, lines };
}

function Export({ user, reference }) {
  const name = `export-${reference}`;
  const page = useAction(async () => download(`${name}.html`, readablePage((await wholeExport(user)).lines.map(parseJson), reference), "text/html"));
  const data = useAction(async () => download(`${name}.jsonl`, (await wholeExport(user)).text, "application/x-ndjson"));
  return html`
    <${Card} title=${numbered(3, t("Export their data"))}>
      ${user ? html`
        <p class="quiet">${t("All that is stored under their id, with its history and who read it. Other people's memories are left out.")}</p>
        <div class="actions">
          <${Button} icon="download" busy=${page.busy} onClick=${page.run}>${t("A page that they can read")}<//>
          <${Button} icon="download" busy=${data.busy} onClick=${data.run}>${t("Data file (JSON Lines)")}<//>
        </div>
        <${Problem} error=${page.error ?? data.error} />` : html`<${Empty}>${t("There is nothing to export.")}<//>`}
    <//>`;
}

function Erase({ user, reference, ids }) {
  const asked = { scope: "user", user_id: user || undefined, memory_ids: ids.length ? ids : undefined };
  const plan = useLoad(async (signal) => (user || ids.length ? (await post("erasures", { ...asked, dry_run: true }, signal)).counts : null), asked);
  const [asking, setAsking] = useState(false);
  const erase = useAction(async () => {
    const { id, repeated, warning } = await post("erasures", { ...asked, reference, timeout: 10 });
    forgetUser(user);
    go("erasures", { erasure: id, repeated, warning }, { replace: true });
  });
  const whatGoes = (counts) => html`<${Facts} rows=${[
    [t("Person"), user && html`<strong><${Said} text=${user} /></strong>`],
    [t("Mentions"), plural(ids.length, "1 memory", "{n} memories")],
    [t("In all"), t("{memories}, of {people}", { memories: plural(counts.memories, "1 memory", "{n} memories"), people: plural(counts.users, "1 person", "{n} people") })],
    [t("Reference"), html`<${Said} text=${reference} />`],
  ]} />`;
  return html`
    <${Card} title=${numbered(4, t("See what would go, and erase"))}>
      <${Loaded} of=${plan}>${(counts) => (counts ? html`
        ${whatGoes(counts)}
        <div><${Button} tone="danger" onClick=${() => setAsking(true)}>${t("Erase…")}<//></div>
        ${asking && html`
          <${Confirm} title=${t("Erase for good?")} verb=${t("Erase for good")} action=${erase} onClose=${() => setAsking(false)}>
            ${whatGoes(counts)}
            ${!counts.memories && html`<${Notice} tone="warn" title=${t("No memory would be deleted. Check the id before you go on.")} />`}
            <p>${t("It is deleted from every store, and no backup brings it back.")} ${t("This cannot be undone.")}</p>
            ${erase.error?.status === 0 && html`<p>${t("The request may have arrived. Sending it again is safe: it finds the first one.")}</p>`}
          <//>`}` : html`<${Empty}>${t("Choose a mention first.")}<//>`)}
      <//>
    <//>`;
}
