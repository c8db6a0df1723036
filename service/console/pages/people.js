// Finding a person.

import { get, may, session } from "../lib/api.js";
import { pick, useFields, usePaged } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { plural, t, when } from "../lib/language.js";
import { go, move } from "../lib/place.js";
import { Button, Card, Field, Form, Heading, Link, Meta, Row, Said } from "../parts/controls.js";
import { List } from "../parts/loading.js";
import { Person } from "./person.js";

export function People({ place }) {
  const user = place.everyone ? null : (place.user ?? session.me.user_id ?? undefined);
  return user === undefined ? html`<${Search} place=${place} />` : html`<${Person} key=${JSON.stringify(user)} user=${user} place=${place} />`;
}

function Search({ place }) {
  const [{ prefix }, bind] = useFields(pick(place, "prefix"));
  const lists = may("audit");
  return html`
    <${Heading} title=${t("People")} about=${t("See what your agents remember about a person, and put it right.")}>
      <${Link} class="button" page="people" fields=${{ everyone: true }}>${t("Memories for everyone")}<//>
    <//>
    <${Card} flush>
      <${Form} class="toolbar" role="search" onSubmit=${() => (lists ? move({ prefix }) : go("people", { user: prefix }))}>
        <${Field} wide label=${lists ? t("User id, or its start") : t("User id")} required=${!lists} ...${bind("prefix")} />
        <${Button} submit tone="primary">${lists ? t("Find") : t("Open")}<//>
      <//>
      ${lists ? html`<${Found} prefix=${place.prefix} />` : html`<p class="empty">${t("Type the whole id. Only compliance and admin keys can list people.")}</p>`}
    <//>`;
}

function Found({ prefix }) {
  const found = usePaged(async (cursor, signal) => {
    const page = await get("users", { prefix, cursor, limit: 50 }, signal);
    return { ...page, items: page.users.sort((a, b) => a.user_id.localeCompare(b.user_id)) };
  }, [prefix]);
  return html`
    <${List} of=${found} empty=${prefix ? t("No user id starts like this. Capitals and spaces count.") : t("No agent has written anything yet.")}>
      ${({ user_id, memories, last_event_at }) => html`
        <${Row} key=${user_id} onClick=${() => go("people", { user: user_id })}>
          <strong><${Said} text=${user_id} /></strong>
          <${Meta} items=${[plural(memories, "1 memory", "{n} memories"), last_event_at && t("Last written {time}", { time: when(last_event_at) })]} />
        <//>`}
    <//>`;
}
