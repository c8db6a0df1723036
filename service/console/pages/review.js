// Deciding on held writes. An approval names the effects that were shown, and the service refuses any others.

import { get, may, request } from "../lib/api.js";
import { useAction, useLoad } from "../lib/hooks.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/html.js";
import { exactly, number, plural, t } from "../lib/language.js";
import { move } from "../lib/place.js";
import { holdReason, sourceWord } from "../lib/words.js";
import { Button, Facts, Link, Meta, Notice, Raw, Said } from "../parts/controls.js";
import { Confirm, Dialog, toast } from "../parts/dialog.js";
import { Loaded, Problem } from "../parts/loading.js";
import { Changes, owner } from "../parts/memory.js";

const EFFECTS = {
  created: t("A new memory is stored"),
  updated: t("This memory changes"),
  amended: t("This memory is amended"),
  reinforced: t("This memory is confirmed"),
  retracted: t("This memory is withdrawn"),
  superseded: t("This memory stops being current"),
  expired: t("This memory expires"),
  deleted: t("This memory is deleted"),
  backfilled: t("It only joins the history, since a later value is known"),
};
const AT_ONCE = 4;

const decide = (verb, review) => request("POST", `reviews/${review.id}/${verb}`, { query: { expected: review.approval?.digest } });

function Effects({ review: { approval, memory } }) {
  if (approval.refusal) {
    return html`
      <${Notice} tone="warn" title=${t("It can no longer be approved. Reject it.")}><p lang="en">${approval.refusal}</p><//>
      <${Changes} after=${memory} />`;
  }
  if (!approval.effects.length) return html`<p>${t("No memory changes. It only leaves the queue.")}</p><${Changes} after=${memory} />`;
  return approval.effects.map(({ action, before, after }) => html`
    <div class="effect">
      <strong>${EFFECTS[action] ?? action}</strong>
      ${(after ?? before).visibility === "tenant" && html`<${Notice} tone="warn" title=${t("Every agent gets this, for every person.")} />`}
      ${action === "backfilled"
        ? html`<${Changes} after=${after} /><strong>${t("This stays current")}</strong><${Changes} after=${before} />`
        : html`<${Changes} before=${after && before} after=${after ?? before} />`}
    </div>`);
}

export function ReviewDrawer({ id, onDecided }) {
  const review = useLoad((signal) => get(`reviews/${id}`, {}, signal), [id]);
  const [rejecting, setRejecting] = useState(false);
  const close = () => move({ review: undefined });
  async function finish(verb, message) {
    await decide(verb, review.data);
    close();
    toast(message);
    onDecided([id]);
  }
  const approve = useAction(() => finish("approve", t("Approved.")).catch((error) => {
    if (error.status !== 412) throw error;
    review.reload();
    return { overtaken: true };
  }));
  const reject = useAction(() => finish("reject", t("Rejected and deleted.")));
  return html`
    <${Dialog} drawer title=${t("Held write")} onClose=${close}>
      <${Loaded} of=${review}>${({ memory, check, change, approval }) => html`
        <p class="lead">${holdReason(review.data)}</p>
        <${Facts} rows=${[
          [t("Person"), memory.user_id === null ? owner(memory) : html`<${Link} page="people" fields=${{ user: memory.user_id }}><${Said} text=${memory.user_id} /><//>`],
          [t("Written by"), html`<${Meta} items=${[memory.agent_id, sourceWord(memory.source), exactly(memory.created_at)]} />`],
          [t("Second check"), check && (check === "doubted" ? t("The model doubted it.") : t("The model could not check it."))],
        ]} />
        ${approve.result?.overtaken && html`<${Notice} tone="warn" focus=${approve.result} title=${t("The memory changed while you were reading, so nothing was approved. Look again.")} />`}
        <h3>${t("If you approve")}</h3>
        <${Effects} review=${review.data} />
        <${Raw} title=${t("The write as it was sent")} value=${change ?? memory} />
        <${Problem} error=${approve.error} />
        ${may("administer") ? html`
          <div class="actions">
            <${Button} tone="primary" busy=${approve.busy} off=${review.busy || approval.refusal} onClick=${approve.run}>${t("Approve")}<//>
            <${Button} onClick=${() => setRejecting(true)}>${t("Reject…")}<//>
          </div>` : html`<${Notice} title=${t("Only an admin can approve or reject.")} />`}
        ${rejecting && html`
          <${Confirm} title=${t("Reject this write?")} verb=${t("Reject and delete")} action=${reject} onClose=${() => setRejecting(false)}>
            <${Changes} after=${memory} />
            <p>${t("The write is deleted, and what it would have changed stays as it is.")} ${t("This cannot be undone.")}</p>
          <//>`}`}
      <//>
    <//>`;
}

// Gives each item's result or failure, in order. It starts no more once `signal` is aborted.
async function forEach(items, signal, work) {
  const results = [];
  let next = 0;
  async function worker() {
    while (next < items.length && !signal.aborted) {
      const item = items[next];
      const at = next++;
      results[at] = await work(item).then((result) => ({ item, result }), (error) => ({ item, error }));
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
  return results;
}

export function DecideMany({ verb, chosen, onDecided, onClose }) {
  const [reviews] = useState(chosen);
  const approving = verb === "approve";
  const shown = useLoad((signal) => forEach(reviews, signal, async (review) => (approving ? get(`reviews/${review.id}`, {}, signal) : review)), []);
  const ready = shown.data?.map(({ result }) => result).filter((review) => review && !review.approval?.refusal) ?? [];
  const [count, setCount] = useState(0);
  const closing = useRef(new AbortController());
  useLayoutEffect(() => () => closing.current.abort(), []);
  const action = useAction(async () => {
    const results = await forEach(ready, closing.current.signal, (review) => decide(verb, review).finally(() => setCount((done) => done + 1)));
    const ids = results.filter(({ error }) => !error).map(({ item }) => item.id);
    const message = approving ? plural(ids.length, "1 write was approved.", "{n} writes were approved.") : plural(ids.length, "1 write was rejected.", "{n} writes were rejected.");
    const failed = results.filter(({ error }) => error);
    onDecided(ids);
    if (failed.length && !closing.current.signal.aborted) return { message, failed };
    if (!closing.current.signal.aborted) onClose();
    toast(message);
    return null;
  });
  const named = ({ memory }) => html`<${Meta} items=${[owner(memory), memory.agent_id]} />`;
  if (action.result) {
    return html`
      <${Dialog} title=${t("Some writes were not decided")} onClose=${onClose}>
        <p>${action.result.message} ${t("These were not:")}</p>
        ${action.result.failed.map(({ item, error }) => html`<${Problem} error=${error} focus=${false}><p><${Said} text=${item.memory.text} clamp /></p>${named(item)}<//>`)}
      <//>`;
  }
  return html`
    <${Confirm} action=${action} off=${!ready.length} onClose=${onClose} tone=${approving ? "primary" : "danger"}
      title=${approving ? t("Approve these writes?") : t("Reject these writes?")}
      verb=${approving ? t("Approve {n}", { n: number(ready.length) }) : t("Reject and delete {n}", { n: number(ready.length) })}>
      <${Loaded} of=${shown}>${(all) => html`
        <ol class="given scrolls" tabindex="0" aria-label=${t("The selected writes")}>
          ${all.map(({ item, result, error }) => html`
            <li key=${item.id}>
              ${named(item)}
              ${approving && result ? html`<${Effects} review=${result} />` : html`<${Said} text=${item.memory.text} clamp />`}
              <${Problem} error=${error} focus=${false} />
            </li>`)}
        </ol>`}
      <//>
      ${!approving && html`<p>${t("This cannot be undone.")}</p>`}
      ${action.busy && html`<progress aria-label=${t("Progress")} value=${count} max=${ready.length} />`}
    <//>`;
}
