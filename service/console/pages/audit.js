// The audit log, and the recalls in it.

import { download, get, post, session } from "../lib/api.js";
import { pick, useAction, useFields, useLoad, usePaged } from "../lib/hooks.js";
import { html, useState } from "../lib/html.js";
import { exactly, fromLocal, number, plural, t, withZone } from "../lib/language.js";
import { move } from "../lib/place.js";
import { actionWord, operationWord, outcomeWord, toneOf } from "../lib/words.js";
import { Badge, Button, Card, Empty, Facts, Field, Form, Heading, Link, Meta, Notice, Raw, Row, Said, Table } from "../parts/controls.js";
import { Dialog } from "../parts/dialog.js";
import { List, Loaded, Problem } from "../parts/loading.js";
import { valueText } from "../parts/memory.js";

const KINDS = [["", t("Any")], ["read", t("Reads")], ["change", t("Changes")], ["act", t("Staff actions")]];
const DAMAGE = {
  changed: t("An entry was altered"), dropped: t("An entry is missing"), added: t("An entry was slipped in"),
  reordered: t("An entry was moved"), cut_short: t("The end is missing"), removed: t("The whole record is missing"),
  rewritten: t("The record was rewritten"),
};

const keyOf = ({ kind, subject, position, id }) => `${kind} ${subject} ${position ?? id}`;

export function PastRecalls({ place }) {
  return html`
    <${Heading} title=${t("Past recalls")} about=${t("What each agent asked, and all that it was given.")} />
    <${Entries} place=${place} only=${{ kind: "read", op: "recall" }} />`;
}

export function AuditLog({ place }) {
  const [progress, setProgress] = useState();
  const verify = useAction(async () => {
    const found = { subjects: 0, entries: 0, damage: [] };
    let cursor;
    do {
      const page = await post("verify", { tenant: session.me.tenant, cursor });
      Object.assign(found, { total: found.total ?? page.total, subjects: found.subjects + page.subjects, entries: found.entries + page.entries });
      found.damage.push(...page.damage);
      setProgress(t("Checked {n} of {total} records…", { n: number(found.subjects), total: number(found.total) }));
      cursor = page.next_cursor;
    } while (cursor);
    return { ...found, time: Date.now() };
  });
  const sign = useAction(async () => {
    const checkpoint = await post("checkpoints", {});
    download(`checkpoint-${checkpoint.number}.json`, JSON.stringify(checkpoint));
  });
  return html`
    <${Heading} title=${t("Audit log")} about=${t("Every read, every change, and every action of your staff.")}>
      <${Button} icon="download" busy=${sign.busy} onClick=${sign.run}>${t("Signed checkpoint")}<//>
      <${Button} tone="primary" busy=${verify.busy} onClick=${verify.run}>${t("Verify the log")}<//>
    <//>
    <${Problem} error=${verify.error ?? sign.error} />
    ${verify.busy && progress && html`<${Notice} title=${progress} />`}
    ${verify.result && html`<${Verdict} found=${verify.result} />`}
    <${Entries} place=${place} />`;
}

function Verdict({ found }) {
  const scope = t("{entries} changes and staff actions were checked at {time}. Reads are recorded, but are not part of the check.", { entries: number(found.entries), time: withZone(found.time) });
  if (!found.damage.length) return html`<${Notice} tone="good" focus=${found} title=${t("The log is intact.")}><p>${scope}</p><//>`;
  const rows = found.damage.map((each, at) => [
    at, DAMAGE[each.kind] ?? each.kind, html`<${Said} text=${each.user_id ?? each.chain} />`, each.position, html`<span lang="en">${each.detail}</span>`,
  ]);
  return html`
    <${Notice} tone="bad" focus=${found} title=${plural(rows.length, "The log is damaged in 1 place.", "The log is damaged in {n} places.")}><p>${scope}</p><//>
    <${Card} flush><${Table} columns=${[t("Damage"), t("Person"), t("Entry"), t("Detail")]} rows=${rows} /><//>`;
}

function Entries({ place, only }) {
  const [fields, bind] = useFields(pick(place, "user", "agent", "kind", "since", "until"));
  const query = {
    user_id: place.user, agent: place.agent, kind: place.kind, memory_id: place.memory, since: fromLocal(place.since), until: fromLocal(place.until), ...only,
  };
  const entries = usePaged(async (cursor, signal) => {
    const page = await get("audit", { ...query, cursor, limit: 50 }, signal);
    return { ...page, items: page.entries };
  }, [query, place.asked]);
  const listed = entries.data?.items.find((entry) => keyOf(entry) === place.entry?.key);
  return html`
    <${Card} flush>
      <${Form} class="toolbar" role="search" onSubmit=${() => move({ ...fields, asked: Date.now() })}>
        <${Field} label=${t("User id")} ...${bind("user")} />
        <${Field} label=${t("Agent")} ...${bind("agent")} />
        ${!only && html`<${Field} label=${t("Kind")} options=${KINDS} ...${bind("kind")} />`}
        <${Field} label=${t("Since")} type="datetime-local" ...${bind("since")} />
        <${Field} label=${t("Until")} type="datetime-local" ...${bind("until")} />
        <${Button} submit tone="primary">${t("Search")}<//>
        ${place.memory && html`
          <div class="whole">
            <span>${t("Only what concerns one memory.")}</span>
            <${Button} tone="plain" icon="close" onClick=${() => move({ memory: undefined })}>${t("Show all")}<//>
          </div>`}
      <//>
      <${List} of=${entries} empty=${t("No entry matches.")}>
        ${(entry) => html`<${Line} key=${keyOf(entry)} entry=${entry} named=${!only} />`}
      <//>
    <//>
    ${place.entry && (entries.data || entries.error) && html`
      <${Dialog} drawer title=${only ? t("Past recall") : t("Audit entry")} onClose=${() => move({ entry: undefined })}>
        ${listed ? html`<${Entry} entry=${listed} />` : html`<${Unlisted} query=${query} wanted=${place.entry} />`}
      <//>`}`;
}

function Line({ entry, named }) {
  const text = entry.op === "recall" ? (entry.details.query || t("(The question is not kept.)")) : entry.kind === "change" && entry.memories[0]?.text;
  return html`
    <${Row} onClick=${() => move({ entry: { key: keyOf(entry), time: entry.time } })}>
      ${named && html`
        <span class="line">
          <strong>${operationWord(entry.op)}</strong>
          ${entry.status && entry.status !== "applied" && html`<${Badge} tone=${toneOf(entry.status)}>${outcomeWord(entry.status)}<//>`}
        </span>`}
      ${text && html`<${Said} text=${text} clamp />`}
      <${Meta} items=${[exactly(entry.time), entry.agent, entry.user_id, entry.memories.length > 0 && plural(entry.memories.length, "1 memory", "{n} memories")]} />
    <//>`;
}

// After a reload, the open entry may be past the first page.
function Unlisted({ query, wanted }) {
  const found = useLoad(async (signal) => {
    const until = new Date(Date.parse(wanted.time) + 1).toISOString();
    const { entries } = await get("audit", { ...query, since: wanted.time, until, limit: 1000 }, signal);
    return entries.find((entry) => keyOf(entry) === wanted.key) ?? null;
  }, [wanted]);
  return html`<${Loaded} of=${found}>${(entry) => (entry ? html`<${Entry} entry=${entry} />` : html`<${Empty}>${t("It was not found. It may have been deleted.")}<//>`)}<//>`;
}

function Entry({ entry }) {
  const { memories, details } = entry;
  const recalled = entry.op === "recall";
  const groups = recalled ? [
    [t("Results, in their order"), memories.filter((each) => !each.only_in_context && !each.is_default)],
    [t("Also in the prompt: the profile, notes and recent turns"), memories.filter((each) => each.only_in_context)],
    [t("Memories for everyone"), memories.filter((each) => each.is_default)],
  ] : [[t("Memories, as they were then"), memories]];
  return html`
    <p class="lead">${recalled && details.query ? html`<${Said} text=${details.query} />` : operationWord(entry.op)}</p>
    <${Facts} rows=${[
      [t("Time"), withZone(entry.time)],
      [t("Agent"), entry.agent],
      [t("API key"), html`<code>${entry.credential}</code>`],
      [t("Person"), entry.user_id && html`<${Link} page="people" fields=${{ user: entry.user_id }}><${Said} text=${entry.user_id} /><//>`],
      [t("Session"), details.session_id && html`<${Said} text=${details.session_id} />`],
      [t("Outcome"), entry.status && outcomeWord(entry.status)],
      [t("Reason"), (details.reason ?? details.damaged) && html`<span lang="en">${details.reason ?? details.damaged}</span>`],
    ]} />
    ${recalled && !memories.length && html`<${Empty}>${t("It was given no memory.")}<//>`}
    ${groups.filter(([, given]) => given.length).map(([title, given]) => html`
      <h3>${title}</h3>
      <ol class="given">
        ${given.map(({ text, value, metadata, version, action, in_context }) => html`
          <li>
            ${text === null ? html`<em>${t("Deleted since.")}</em>` : html`<${Said} text=${text} />`}
            ${value !== null && !text.includes(valueText(value)) && html`<code><${Said} text=${valueText(value)} /></code>`}
            ${Object.keys(metadata ?? {}).length > 0 && html`<code><${Said} text=${JSON.stringify(metadata)} /></code>`}
            <${Meta} items=${[t("Version {n}", { n: version }), action && actionWord(action), in_context === false && t("Returned, but not in the prompt")]} />
          </li>`)}
      </ol>`)}
    <${Raw} value=${details} />`;
}
