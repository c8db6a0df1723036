// The tenant's API keys.

import { get, post, request, session } from "../lib/api.js";
import { useAction, useFields, useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/html.js";
import { day, t } from "../lib/language.js";
import { move } from "../lib/place.js";
import { roleWord, sourceWord } from "../lib/words.js";
import { Badge, Button, Card, Check, Facts, Field, Heading, Meta, Notice, Table } from "../parts/controls.js";
import { Confirm, Dialog, toast } from "../parts/dialog.js";
import { Loaded, Problem } from "../parts/loading.js";

const ROLES = {
  reader: t("Reads and recalls memories."),
  writer: t("Also writes, corrects and deletes them."),
  compliance: t("Reads, exports, erases and audits. Never writes."),
  admin: t("Does everything, and manages keys, the policy and reviews."),
};

const isOwn = (key) => key.id === session.me.id;

export function Keys({ place }) {
  const keys = useLoad((signal) => get("keys", {}, signal), []);
  const [{ Act, key }, setDialog] = useState({});
  function done(made) {
    setDialog(made ? { Act: Secret, key: made } : {});
    keys.reload();
  }
  const row = (each) => [
    each.id,
    html`<span class="line"><strong>${each.agent}</strong>${isOwn(each) && html`<${Badge} tone="info">${t("Your key")}<//>`}</span><code>${each.id}</code>`,
    html`${roleWord(each.role)}<${Meta} items=${[
      t("Trust: {trust}", { trust: sourceWord(each.trust) }),
      each.one_user && t("Only for {user}", { user: each.user_id ?? t("an erased person") }),
      each.groups.length > 0 && t("Groups: {groups}", { groups: each.groups.join(", ") }),
    ]} />`,
    day(each.created_at),
    each.revoked_at ? html`<${Badge}>${t("Revoked {time}", { time: day(each.revoked_at) })}<//>` : html`
      <div class="actions">
        <${Button} tone="small" onClick=${() => setDialog({ Act: Rotate, key: each })}>${t("Replace…")}<//>
        <${Button} tone="small" onClick=${() => setDialog({ Act: Revoke, key: each })}>${t("Revoke…")}<//>
      </div>`,
  ];
  return html`
    <${Heading} title=${t("API keys")} about=${t("Give each agent and each colleague a key of their own, so that the audit log names them.")}>
      <${Button} tone="primary" icon="add" onClick=${() => setDialog({ Act: Create })}>${t("New key")}<//>
    <//>
    <${Card} flush title=${t("Keys")} aside=${html`<${Check} label=${t("Show revoked keys")} checked=${Boolean(place.revoked)} onChange=${(revoked) => move({ revoked })} />`}>
      <${Loaded} of=${keys}>${(found) => html`
        <${Table} columns=${[t("Name"), t("Role"), t("Created"), t("Action")]} rows=${found.keys.filter((each) => place.revoked || !each.revoked_at).reverse().map(row)} />`}
      <//>
    <//>
    ${Act && html`<${Act} of=${key} onDone=${done} onClose=${() => setDialog({})} />`}`;
}

const Named = ({ of }) => html`<${Facts} rows=${[[t("Name"), of.agent], [t("Role"), roleWord(of.role)], [t("Id"), html`<code>${of.id}</code>`]]} />`;

function Create({ onDone, onClose }) {
  const [{ agent, role, trust, groups, user }, bind] = useFields({ agent: "", role: "reader", trust: "", groups: "", user: "" });
  const limitable = ["reader", "writer"].includes(role);
  const create = useAction(async () => onDone(await post("keys", {
    agent: agent.trim(), role, trust: trust || undefined, groups: groups.split(/[\s,，]+/).filter(Boolean), user_id: (limitable && user) || undefined,
  })));
  return html`
    <${Confirm} title=${t("New key")} verb=${t("Create the key")} tone="primary" action=${create} onClose=${onClose}>
      <${Field} label=${t("Name")} required maxlength="64" hint=${t("Latin letters, digits and . _ @ -, such as support-bot.")} ...${bind("agent")} />
      <${Field} label=${t("Role")} options=${roleWord.options} hint=${ROLES[role]} ...${bind("role")} />
      <${Field} label=${t("Trust")} options=${[["", t("Usual for the role")], ...sourceWord.options]} hint=${t("The most trusted source that its writes may claim.")} ...${bind("trust")} />
      <${Field} label=${t("Groups")} hint=${t("Optional. It also reads what is shared with these.")} ...${bind("groups")} />
      ${limitable && html`<${Field} label=${t("Only for this user id")} hint=${t("Optional. For a key on a person's own device.")} ...${bind("user")} />`}
    <//>`;
}

function Rotate({ of, onDone, onClose }) {
  const [keepOld, setKeepOld] = useState(true);
  const rotate = useAction(async () => {
    const made = await post(`keys/${of.id}/rotate`, { keep_old: keepOld });
    if (isOwn(of)) Object.assign(session, { key: made.key, me: { ...session.me, id: made.id } });
    onDone(made);
  });
  return html`
    <${Confirm} title=${t("Replace this key?")} verb=${t("Make a new key")} tone="primary" action=${rotate} onClose=${onClose}>
      <${Named} of=${of} />
      <${Check} label=${t("Keep the old key working")} checked=${keepOld} onChange=${setKeepOld}
        hint=${t("Revoke it once its users have the new one. If it has leaked, untick this.")} />
    <//>`;
}

function Revoke({ of, onDone, onClose }) {
  const revoke = useAction(async () => {
    await request("DELETE", `keys/${of.id}`);
    onDone();
    toast(t("The key is revoked."));
  });
  return html`
    <${Confirm} title=${t("Revoke this key?")} verb=${t("Revoke for good")} action=${revoke} onClose=${onClose}>
      <${Named} of=${of} />
      ${isOwn(of) && html`<${Notice} tone="warn" title=${t("This is your own key. You will be signed out.")} />`}
      <p>${t("Whoever uses it is refused at once.")} ${t("This cannot be undone.")}</p>
    <//>`;
}

function Secret({ of, onClose }) {
  const copy = useAction(() => navigator.clipboard.writeText(of.key).then(() => true));
  return html`
    <${Dialog} title=${t("The key for {name}", { name: of.agent })} onClose=${onClose}>
      <${Notice} tone="warn" title=${t("Copy it now. It cannot be shown again.")} />
      <${Field} label=${t("API key")} readonly value=${of.key} onFocus=${({ target }) => target.select()} />
      <${Problem} error=${copy.error} />
      <div class="actions end">
        ${navigator.clipboard && html`<${Button} onClick=${copy.run}>${copy.result ? t("Copied") : t("Copy")}<//>`}
        <${Button} tone="primary" onClick=${onClose}>${t("Done")}<//>
      </div>
    <//>`;
}
