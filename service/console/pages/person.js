// One person: their profile, their sessions and their memories. With a null `user`, the tenant's own memories.

import { get, may, session } from "../lib/api.js";
import { pick, useFields, useLoad, usePaged } from "../lib/hooks.js";
import { html, useState } from "../lib/html.js";
import { day, plural, t, when } from "../lib/language.js";
import { move } from "../lib/place.js";
import { kindWord, sourceWord, statusWord, topicWord } from "../lib/words.js";
import { Button, Card, Facts, Field, Form, Heading, Link, Meta, Row, Said } from "../parts/controls.js";
import { List } from "../parts/loading.js";
import { Summary, valueText } from "../parts/memory.js";
import { MemoryDrawer } from "./memory.js";
import { TimeSlider } from "./time-slider.js";

const FILTERS = ["search", "status", "kind", "source", "agent", "session"];
const ANY = ["", t("Any")];
const STATUSES = [["", statusWord("active")], ["any", t("Any")], ...statusWord.options.slice(1)];

export function Person({ user, place }) {
  const [turn, setTurn] = useState(0); // raised by every change, so that each part loads again
  const back = !session.me.user_id && ["people", t("People")];
  const memories = html`<${Memories} user=${user} place=${place} turn=${turn} />`;
  return html`
    ${user === null ? html`
      <${Heading} back=${back} title=${t("Memories for everyone")} about=${t("Every agent gets these, whichever person it serves.")} />
      ${memories}` : html`
      <${Heading} back=${back} title=${html`<${Said} text=${user} />`}>
        <${Link} class="button" page="recall" fields=${{ user }}>${t("Try a recall")}<//>
        ${may("audit") && html`
          <${Link} class="button" page="audit" fields=${{ user }}>${t("Who read or changed this")}<//>
          <${Link} class="button" page="erasures" fields=${{ user, step: "new" }}>${t("Export or erase")}<//>`}
      <//>
      <div class="columns narrow-first">
        <div class="stack"><${Profile} user=${user} turn=${turn} /><${Sessions} user=${user} chosen=${place.session} turn=${turn} /></div>
        ${memories}
      </div>`}
    ${place.memory && html`<${MemoryDrawer} key=${place.memory} id=${place.memory} fromPast=${place.at} onChange=${() => setTurn((count) => count + 1)} />`}`;
}

function Profile({ user, turn }) {
  const profile = usePaged(async (cursor, signal) => {
    const page = await get("profile", { user_id: user, cursor, limit: 6 }, signal);
    return { ...page, items: page.entries };
  }, [user], { turn });
  const fields = Object.entries(profile.data?.fields ?? {}).filter(([, value]) => value !== null);
  return html`
    <${Card} flush title=${t("Profile")} aside=${html`<span class="quiet">${t("As it is now")}</span>`}>
      ${fields.length > 0 && html`<div class="body"><${Facts} rows=${fields.map(([name, value]) => [name, html`<${Said} text=${valueText(value)} />`])} /></div>`}
      <${List} of=${profile} empty=${t("Nothing lasting is known yet.")}>
        ${(entry) => html`
          <${Row} key=${entry.id} onClick=${() => move({ memory: entry.id })}>
            <span class="label"><span>${topicWord(entry.topic)}</span><span class="hint">${day(entry.time)}</span></span>
            <${Said} text=${entry.text} clamp />
            <${Meta} items=${[sourceWord(entry.source), entry.agent_id]} />
          <//>`}
      <//>
    <//>`;
}

function Sessions({ user, chosen, turn }) {
  const sessions = usePaged(async (cursor, signal) => {
    const page = await get("sessions", { user_id: user, cursor, limit: 5 }, signal);
    return { ...page, items: page.sessions };
  }, [user], { turn });
  function choose(id) {
    move({ session: id === chosen ? "" : id });
    document.getElementById("count").focus();
  }
  return html`
    <${Card} flush title=${t("Sessions")}>
      <${List} of=${sessions} empty=${t("No conversation is on record.")}>
        ${({ session_id, memories, last_at }) => html`
          <${Row} key=${session_id} current=${session_id === chosen} onClick=${() => choose(session_id)}>
            <${Said} text=${session_id} clamp />
            <${Meta} items=${[plural(memories, "1 memory", "{n} memories"), when(last_at)]} />
          <//>`}
      <//>
    <//>`;
}

function queryOf(user, { search, status, kind, source, agent, session: session_id, at, clock }) {
  const wanted = { status: status === "any" ? { $in: statusWord.options.map(([term]) => term) } : status, kind, source, agent_id: agent, session_id };
  const filters = Object.entries(wanted).filter(([, value]) => value);
  return {
    ...(user === null ? { visibility: "tenant" } : { user_id: user }),
    search: search?.trim() || undefined,
    filters: filters.length ? JSON.stringify(Object.fromEntries(filters)) : undefined,
    ...(at && { [clock ?? "known_at"]: at }),
    order: "newest",
  };
}

function Memories({ user, place, turn }) {
  const [fields, bind] = useFields(pick(place, ...FILTERS));
  const query = queryOf(user, place);
  const memories = usePaged(async (cursor, signal) => {
    const page = await get("memories", { ...query, cursor, limit: 50 }, signal);
    return { ...page, items: page.memories };
  }, query, { turn });
  const filtered = FILTERS.some((name) => place[name]);
  const choice = (name) => ({ value: fields[name], onChange: ({ target }) => move({ ...fields, [name]: target.value }) });
  const count = html`<span id="count" class="quiet" role="status" tabindex="-1">${memories.data && html`<${Count} query=${query} shown=${memories.data} turn=${turn} />`}</span>`;
  return html`
    <${Card} flush title=${t("Memories")} aside=${count}>
      <${Form} class="toolbar" role="search" onSubmit=${() => move(fields)}>
        <div class="whole">
          <${Field} wide type="search" label=${t("Search")} maxlength="512" ...${bind("search")} />
          <${Button} submit>${t("Search")}<//>
        </div>
        <${Field} label=${t("Status")} options=${STATUSES} ...${choice("status")} />
        <${Field} label=${t("Kind")} options=${[ANY, ...kindWord.options]} ...${choice("kind")} />
        <${Field} label=${t("Source")} options=${[ANY, ...sourceWord.options]} ...${choice("source")} />
        <${Field} label=${t("Agent")} ...${bind("agent")} />
        ${filtered && html`
          <div class="whole">
            ${place.session && html`<span>${t("Session")}: <strong><${Said} text=${place.session} /></strong></span>`}
            <${Button} tone="plain" icon="close" onClick=${() => move(pick({}, ...FILTERS))}>${t("Clear the filters")}<//>
          </div>`}
      <//>
      <${TimeSlider} user=${user} clock=${place.clock ?? "known_at"} at=${place.at} turn=${turn} />
      <${List} of=${memories} empty=${filtered || place.at ? t("No memory matches.") : t("Nothing is stored under this id, or nothing that your key may see.")}>
        ${(memory) => html`<${Row} key=${memory.id} onClick=${() => move({ memory: memory.id })}><${Summary} memory=${memory} /><//>`}
      <//>
    <//>`;
}

// Counting reads all of a person's memories, so it follows the first page and does not hold it up.
function Count({ query, shown, turn }) {
  return shown.more ? html`<${Total} query=${query} turn=${turn} />` : plural(shown.items.length, "1 memory", "{n} memories");
}

function Total({ query, turn }) {
  const { data, error } = useLoad((signal) => get("memories", { ...query, count: true, limit: 1 }, signal), [query, turn]);
  return data ? plural(data.total, "1 memory", "{n} memories") : error ? t("Not counted") : t("Counting…");
}
