// Privacy requests: the list of erasures, and one erasure with its receipts and its certificate.

import { download, get, orNull } from "../lib/api.js";
import { pick, useAction, useFields, useLoad, usePaged } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { exactly, language, listOf, number, t, when } from "../lib/language.js";
import { go, move } from "../lib/place.js";
import { partWord } from "../lib/words.js";
import { Badge, Button, Card, Empty, Facts, Field, Form, Heading, Link, Meta, Notice, Row, Said, Table } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { List, Loaded, Problem } from "../parts/loading.js";
import { NewRequest } from "./request.js";

const SCOPES = { user: t("A person"), memory: t("One memory"), session: t("One session"), agent: t("An agent's writes"), tenant: t("The whole tenant") };
const STEPS = [
  ["requested_at", t("Requested"), t("It is on record, and will finish by itself.")],
  ["hidden_at", t("Hidden"), t("No agent is given the data any more.")],
  ["shredded_at", t("Key destroyed"), t("The key that opened the person's data is gone.")],
  ["purged_at", t("Deleted"), t("The stores have deleted their copies, as their receipts show.")],
];
const REMAINS = {
  tombstone: t("A fingerprint of the id, which refuses old data"),
  kafka: t("Encrypted copies in the event queue"),
  postgres_files: t("Encrypted bytes in the database's files and backups"),
  leases: t("Write keys in running agents"),
  keyring_backups: t("The key itself, in earlier backups of the keyring"),
  milvus: t("Masked vectors in the search index's files"),
  orders: t("The encrypted id, in orders to your own stores"),
  reads: t("The encrypted record of reads"),
  barrier: t("A mark that refuses late writes"),
  audit_log: t("Audit entries with no text and no user id"),
};

const isFinished = (erasure) => ["purged", "no_data"].includes(erasure?.status);
const unconfirmed = (erasure) => erasure.certificate?.unconfirmed ?? [];

// Its tone, its word and its sentence. It is green only if something was deleted and every store has said so.
function standing(erasure) {
  if (!isFinished(erasure)) {
    const waiting = t("Waiting for: {stores}.", { stores: listOf(erasure.waiting_for.map(partWord)) });
    return [erasure.overdue ? "bad" : "info", erasure.overdue ? t("Overdue") : t("In progress"), erasure.waiting_for.length ? waiting : ""];
  }
  if (unconfirmed(erasure).length) {
    return ["warn", t("Not confirmed everywhere"), t("Removed before it confirmed, and may still have the data: {stores}.", { stores: listOf(unconfirmed(erasure)) })];
  }
  if (!erasure.receipts.some(({ count }) => count)) return ["warn", t("Nothing was found"), t("Nothing was deleted. Check the id: capitals and spaces count.")];
  return ["good", t("Erased"), t("Every store has confirmed.")];
}

export function Erasures({ place }) {
  if (place.erasure) return html`<${Erasure} key=${place.erasure} place=${place} />`;
  return place.step ? html`<${NewRequest} place=${place} />` : html`<${Requests} place=${place} />`;
}

function Requests({ place }) {
  const [fields, bind] = useFields(pick(place, "reference"));
  const reference = place.reference;
  const found = usePaged(async (cursor, signal) => {
    if (reference) return { items: [await orNull(get("erasures", { reference }, signal))].filter(Boolean) };
    const page = await get("erasures", { cursor }, signal);
    return { ...page, items: page.erasures };
  }, [reference], { every: (data) => (data?.items.every(isFinished) ? 30 : 2) });
  return html`
    <${Heading} title=${t("Privacy requests")} about=${t("Give a person their data, erase it, and prove that you did.")}>
      <${Link} class="button primary" page="erasures" fields=${{ step: "new" }}><${Icon} name="add" />${t("New request")}<//>
    <//>
    <${Card} flush title=${t("Erasures")}>
      <${Form} class="toolbar" role="search" onSubmit=${() => move(fields)}>
        <${Field} wide type="search" label=${t("Find by reference")} ...${bind("reference")} />
        <${Button} submit>${t("Find")}<//>
      <//>
      <${List} of=${found} empty=${reference ? t("No erasure has exactly this reference.") : t("No erasure has been asked for.")}>
        ${(erasure) => html`
          <${Row} key=${erasure.id} onClick=${() => go("erasures", { erasure: erasure.id })}>
            <span class="line"><strong><${Said} text=${erasure.reference ?? erasure.id} /></strong><${Badge} tone=${standing(erasure)[0]}>${standing(erasure)[1]}<//></span>
            <${Meta} items=${[SCOPES[erasure.scope], when(erasure.requested_at), erasure.certificate?.operator]} />
          <//>`}
      <//>
    <//>`;
}

function Erasure({ place }) {
  const loaded = useLoad((signal) => get(`erasures/${place.erasure}`, {}, signal), [], { every: (erasure) => !isFinished(erasure) && 1 });
  return html`
    <${Heading} back=${["erasures", t("Privacy requests")]} title=${loaded.data?.reference ? html`<${Said} text=${loaded.data.reference} />` : t("Erasure")} />
    ${place.repeated && html`<${Notice} title=${t("This request had been received already. Nothing was done twice.")} />`}
    ${place.warning && html`<${Notice} tone="warn"><p lang="en">${place.warning}</p><//>`}
    <${Loaded} of=${loaded}>${(erasure) => {
      const [tone, title, sentence] = standing(erasure);
      const steps = STEPS.filter(([name]) => erasure[name] || (!isFinished(erasure) && name !== "shredded_at"));
      return html`
        <${Notice} tone=${tone} title=${title}><p>${sentence}</p><//>
        <div class="columns narrow-first">
          <${Card} title=${t("Steps")}>
            <ol class="timeline">
              ${steps.map(([name, step, meaning]) => html`
                <li key=${name} class=${erasure[name] ? "done" : ""}>
                  <strong>${step}</strong>
                  ${erasure[name] && html`<p>${meaning}</p>`}
                  <${Meta} items=${[erasure[name] ? exactly(erasure[name]) : t("Not yet")]} />
                </li>`)}
            </ol>
          <//>
          <div class="stack">
            <${Receipts} erasure=${erasure} />
            ${erasure.certificate && html`<${Certificate} certificate=${erasure.certificate} />`}
          </div>
        </div>`;
    }}<//>`;
}

function Receipts({ erasure }) {
  const row = (sink, tone, word, count = "–", time = "–") => [sink, partWord(sink), html`<${Badge} tone=${tone}>${word}<//>`, count, time];
  const rows = [
    ...unconfirmed(erasure).map((sink) => row(sink, "warn", t("Never confirmed"))),
    ...erasure.receipts.map(({ sink, count, time }) => row(sink, "good", t("Confirmed"), number(count), exactly(time))),
    ...erasure.waiting_for.map((sink) => row(sink, "", t("Waiting"))),
  ];
  return html`
    <${Card} flush title=${t("Receipts")}>
      ${rows.length ? html`<${Table} columns=${[t("Store"), t("Status"), t("Rows deleted"), t("Time")]} rows=${rows} />` : html`<${Empty}>${t("Nothing.")}<//>`}
    <//>`;
}

function Certificate({ certificate }) {
  const save = () => download(`certificate-${certificate.erasure_id}.json`, JSON.stringify(certificate, null, 2));
  const saveKey = useAction(async () => download("signing-key.json", JSON.stringify(await get("signing-key"), null, 2)));
  return html`
    <${Card} title=${t("Certificate")}>
      <${Facts} rows=${[
        [t("Covers"), SCOPES[certificate.scope]],
        [t("Mentions erased"), certificate.scope === "user" && number(certificate.searched?.memory_ids.length ?? 0)],
        [t("Asked for by"), certificate.operator],
        [t("Signed with"), html`<code>${certificate.key_id}</code>`],
      ]} />
      <div class="actions">
        <${Button} tone="primary" icon="download" onClick=${save}>${t("Download the certificate")}<//>
        <${Button} icon="download" busy=${saveKey.busy} onClick=${saveKey.run}>${t("Public key, to check it")}<//>
      </div>
      <${Problem} error=${saveKey.error} />
      <h3>${t("What remains, and until when")}</h3>
      <ul class="given">
        ${certificate.remains.map(({ what, detail, until }) => html`
          <li>
            <span>${REMAINS[what] ?? what}</span>
            <span class="hint">${until ? t("Until {time}.", { time: when(until) }) : t("No set end.")} ${(language === "en" || !REMAINS[what]) && detail}</span>
          </li>`)}
      </ul>
    <//>`;
}
