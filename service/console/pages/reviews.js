// The writes that wait for a decision.

import { get, may } from "../lib/api.js";
import { pick, useAction, useFields, useKeyed, usePaged } from "../lib/hooks.js";
import { html, useState } from "../lib/html.js";
import { number, plural, t, when } from "../lib/language.js";
import { move } from "../lib/place.js";
import { holdReason, statusWord } from "../lib/words.js";
import { Badge, Button, Card, Check, Field, Form, Heading, Meta, Row, Said } from "../parts/controls.js";
import { List, Problem } from "../parts/loading.js";
import { owner, Status, valueText } from "../parts/memory.js";
import { DecideMany, ReviewDrawer } from "./review.js";

const STATUSES = [["", t("Any")], ...["pending", "quarantined"].map((term) => [term, statusWord(term)])];
const MOST_AT_ONCE = 1000;

export function Reviews({ place }) {
  const [fields, bind] = useFields(pick(place, "user", "agent", "status"));
  const query = { user_id: place.user, agent: place.agent, status: place.status };
  const queue = usePaged(async (cursor, signal) => {
    const page = await get("reviews", { ...query, cursor, count: !cursor, limit: 50 }, signal);
    return { ...page, items: page.reviews };
  }, query);
  const [chosen, choose] = useKeyed(JSON.stringify(query), []);
  const [verb, setVerb] = useState();
  const chooseAll = useAction(async () => choose((await get("reviews", { ...query, limit: MOST_AT_ONCE })).reviews));
  const { items = [], total } = queue.data ?? {};
  const isChosen = (review) => chosen.some(({ id }) => id === review.id);
  const toggle = (review) => choose(isChosen(review) ? chosen.filter(({ id }) => id !== review.id) : [...chosen, review]);
  function decided(ids) {
    choose((now) => now.filter(({ id }) => !ids.includes(id)));
    queue.reload();
  }
  const decides = may("administer");
  return html`
    <${Heading} title=${t("Review queue")} about=${t("Writes that were held back. No agent is given them until someone approves.")}>
      <${Button} busy=${queue.busy} onClick=${queue.reload}>${t("Refresh")}<//>
    <//>
    <${Card} flush title=${t("Waiting, the oldest first")} aside=${html`<span class="quiet" role="status">${queue.data && plural(total, "1 write", "{n} writes")}</span>`}>
      <${Form} class="toolbar" role="search" onSubmit=${() => move(fields)}>
        <${Field} label=${t("User id")} ...${bind("user")} />
        <${Field} label=${t("Agent")} ...${bind("agent")} />
        <${Field} label=${t("Status")} options=${STATUSES} ...${bind("status")} />
        <${Button} submit>${t("Filter")}<//>
      <//>
      ${decides && items.length > 0 && html`
        <div class="toolbar selection">
          <${Check} label=${chosen.length ? t("{n} selected", { n: number(chosen.length) }) : t("Select all shown")}
            checked=${items.every(isChosen)} onChange=${(checked) => choose(checked ? items : [])} />
          ${queue.data.more && html`<${Button} tone="plain" busy=${chooseAll.busy} onClick=${chooseAll.run}>${t("Select the oldest {n}", { n: number(Math.min(total, MOST_AT_ONCE)) })}<//>`}
          <div class="actions">
            <${Button} off=${!chosen.length} onClick=${() => setVerb("approve")}>${t("Approve selected…")}<//>
            <${Button} off=${!chosen.length} onClick=${() => setVerb("reject")}>${t("Reject selected…")}<//>
          </div>
          <${Problem} error=${chooseAll.error} />
        </div>`}
      <${List} of=${queue} empty=${t("Nothing waits for review.")}>
        ${(review) => html`
          <${Row} key=${review.id} onClick=${() => move({ review: review.id })}
            before=${decides && html`<label class="tick"><input type="checkbox" aria-label=${t("Select: {text}", { text: review.memory.text.slice(0, 80) })} checked=${isChosen(review)} onChange=${() => toggle(review)} /></label>`}>
            <${Held} review=${review} />
          <//>`}
      <//>
    <//>
    ${place.review && html`<${ReviewDrawer} key=${place.review} id=${place.review} onDecided=${decided} />`}
    ${verb && html`<${DecideMany} verb=${verb} chosen=${chosen} onDecided=${decided} onClose=${() => setVerb()} />`}`;
}

function Held({ review }) {
  const { memory } = review;
  return html`
    <span class="line">
      <${Status} status=${review.status} /><strong>${holdReason(review)}</strong>
      ${memory.visibility === "tenant" && html`<${Badge} tone="bad">${t("Reaches every person")}<//>`}
    </span>
    <${Said} text=${memory.text} clamp />
    ${memory.key && memory.value !== null && html`<code><${Said} text=${`${memory.key} = ${valueText(memory.value)}`} clamp /></code>`}
    <${Meta} items=${[owner(memory), memory.agent_id, when(memory.created_at)]} />`;
}
