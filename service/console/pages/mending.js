// Correcting, deleting and rolling back a memory. Each names the version that the user saw. If another writer
// was first, nothing is done, and the dialog shows what they changed.

import { Failure, get, parseJson, post, randomId, request } from "../lib/api.js";
import { useAction, useFields, useLoad } from "../lib/hooks.js";
import { html, useMemo, useState } from "../lib/html.js";
import { plural, t } from "../lib/language.js";
import { Field, Notice, Said } from "../parts/controls.js";
import { Confirm } from "../parts/dialog.js";
import { Difference } from "../parts/difference.js";
import { Loaded } from "../parts/loading.js";
import { Changes, isQuotation, valueText } from "../parts/memory.js";

// `act(seen, headers)` is the change. The same `content` keeps its key, so a retry after a lost answer is harmless.
function useMending(memory, content, act) {
  const [{ seen, earlier }, setSeen] = useState({ seen: memory });
  const key = useMemo(() => randomId(), [seen, content]);
  const action = useAction(async () => {
    try {
      await act(seen, { "if-match": `"${seen.version}"`, "idempotency-key": key });
    } catch (error) {
      if (error.status !== 412) throw error;
      setSeen({ seen: await get(`memories/${memory.id}`), earlier: seen });
    }
  });
  const conflict = earlier && html`
    <${Notice} tone="warn" focus=${seen} title=${t("Another writer changed this memory in the meantime, so nothing was done.")} />
    <${Changes} brief before=${earlier} after=${seen} />`;
  return { seen, action, conflict };
}

function parsedValue(text) {
  try {
    return parseJson(text);
  } catch {
    throw new Failure(t("The value must keep its form: a number, true or false, or JSON."));
  }
}

export function Correct({ memory, onDone, onClose }) {
  const hasValue = memory.key !== null && memory.value !== null && !isQuotation(memory);
  const first = { text: memory.text, value: hasValue ? valueText(memory.value) : "" };
  const [{ text, value, reworded }, , set] = useFields(first);
  // Until the text is edited, it follows the value, or agents would go on reading the old one there.
  function changeValue({ target }) {
    const at = first.value ? first.text.lastIndexOf(first.value) : -1;
    const follows = !reworded && at >= 0;
    set({ value: target.value, ...(follows && { text: first.text.slice(0, at) + target.value + first.text.slice(at + first.value.length) }) });
  }
  const { seen, action, conflict } = useMending(memory, `${text}\n${value}`, async (current, headers) => {
    const setsValue = hasValue && value !== valueText(current.value);
    const body = { text, ...(setsValue && { value: typeof memory.value === "string" ? value : parsedValue(value) }) };
    const saved = await request("PATCH", `memories/${memory.id}`, { body, headers });
    const secrets = saved.redacted?.length ? ` ${t("A secret was removed from it.")}` : "";
    if (saved.id !== memory.id) onDone({ tone: "warn", message: t("Your correction waits for approval. Until then the memory stays as it is.") + secrets });
    else onDone({ tone: "good", message: t("Saved as version {n}.", { n: saved.version }) + secrets });
  });
  return html`
    <${Confirm} title=${t("Correct this memory")} tone="primary" action=${action} onClose=${onClose} off=${text === first.text && value === first.value}
      verb=${conflict ? t("Save over version {n}", { n: seen.version }) : t("Save")}>
      ${conflict}
      ${hasValue && html`<${Field} label=${t("Value")} rows="1" value=${value} onInput=${changeValue} />`}
      <${Field} label=${t("Text")} rows="4" required value=${text} onInput=${({ target }) => set({ text: target.value, reworded: true })}
        hint=${t("This is what agents read. The earlier version stays in the history.")} />
    <//>`;
}

export function Delete({ memory, onDone, onClose }) {
  const { seen, action, conflict } = useMending(memory, "", async (_, headers) => {
    await request("DELETE", `memories/${memory.id}`, { headers });
    onDone();
  });
  return html`
    <${Confirm} title=${t("Delete this memory?")} verb=${t("Delete for good")} action=${action} onClose=${onClose}>
      ${conflict}
      <blockquote><${Said} text=${seen.text} clamp /></blockquote>
      <p>${plural(seen.version, "It goes with whatever was derived from it alone.", "All {n} versions go, with whatever was derived from it alone.")} ${t("This cannot be undone.")}</p>
    <//>`;
}

export function RollBack({ memory, to, onDone, onClose }) {
  const asked = { memory_id: memory.id, version: to };
  const { seen, action, conflict } = useMending(memory, "", async (current) => {
    const { memories } = await post("rollbacks", { ...asked, expected_version: current.version });
    const own = memories.find(({ memory_id }) => memory_id === memory.id);
    if (own && own.action !== "kept") onDone({ tone: "good", message: t("Version {n} is back, as a new version.", { n: to }) });
    else onDone({ tone: "warn", message: `${t("Nothing was changed.")} ${own?.reason ?? ""}` });
  });
  const plan = useLoad((signal) => post("rollbacks", { ...asked, dry_run: true }, signal), [to, seen.version]);
  const changes = plan.data?.memories.some((each) => each.action !== "kept");
  return html`
    <${Confirm} title=${t("Roll back to version {n}", { n: to })} verb=${t("Roll back")} tone="primary" action=${action} off=${!changes} onClose=${onClose}>
      ${conflict}
      <${Loaded} of=${plan}>${({ memories }) => html`
        <p>${changes ? t("This is what will change. The history keeps what is undone.") : t("Nothing would change.")}</p>
        ${memories.map((each) => (each.action === "kept"
          ? html`<blockquote><${Said} text=${each.text} clamp /><span class="hint">${t("It stays:")} ${each.reason}</span></blockquote>`
          : html`<${Difference} before=${each.text} after=${each.to_text ?? undefined} />`))}`}
      <//>
    <//>`;
}
