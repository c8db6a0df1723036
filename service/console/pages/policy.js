// The tenant's policy. Only the fields that were edited are sent, after a dry run has shown what they change.

import { Failure, get, parseJson, request } from "../lib/api.js";
import { useAction, useKeyed, useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/html.js";
import { listOf, number, plural, t } from "../lib/language.js";
import { Button, Card, Check, Facts, Field, Form, Heading, Notice } from "../parts/controls.js";
import { Confirm, toast } from "../parts/dialog.js";
import { Difference } from "../parts/difference.js";
import { Loaded } from "../parts/loading.js";
import { FIELDS, SECTIONS } from "./policy-fields.js";

const valueAt = (policy, path) => path.split(".").reduce((section, name) => section[name], policy);
const rounded = (value) => Number(value.toPrecision(12));

// Between the policy's values and the form's.
function toInput({ type, scale = 1 }, value) {
  if (type === "number") return typeof value === "number" ? String(rounded(value / scale)) : "";
  return type === "lines" ? value.join("\n") : value;
}

function fromInput({ type, scale = 1, none }, input) {
  if (type === "number") return input === "" ? none : rounded(Number(input) * scale);
  return type === "lines" ? input.split("\n").map((line) => line.trim()).filter(Boolean) : input;
}

function bodyOf(edits) {
  const body = {};
  for (const [path, input] of Object.entries(edits)) {
    const names = path.split(".");
    names.slice(0, -1).reduce((section, name) => (section[name] ??= {}), body)[names.at(-1)] = fromInput(FIELDS[path], input);
  }
  return body;
}

function inWords(field, value) {
  if (!field) return JSON.stringify(value);
  const word = (term) => field.options?.find(([option]) => option === term)?.[1] ?? term;
  if (field.type === "switch") return value === null ? undefined : value ? t("On") : t("Off");
  if (Array.isArray(value)) return listOf(value.map(word)) || undefined;
  return field.type === "number" ? toInput(field, value) || t("No limit") : word(value);
}

export function Policy() {
  const loaded = useLoad(async (signal) => {
    const [own, whole] = await Promise.all([get("policy", {}, signal), get("policy", { defaults: true }, signal)]);
    return { own, whole };
  }, []);
  const [edits, setEdits] = useKeyed(loaded.data, {});
  const [text, setText] = useKeyed(loaded.data, undefined);
  const [proposal, propose] = useState();
  const count = Object.keys(edits).length;
  function saved() {
    propose();
    toast(t("The policy is saved, and in force."));
    loaded.reload();
  }
  return html`
    <${Heading} title=${t("Policy")} about=${t("How memories are protected, kept and recalled, for all of your agents.")} />
    <${Loaded} of=${loaded}>${({ own, whole }) => html`
      <${Form} class="stack steps" onSubmit=${() => count && propose({ read: () => bodyOf(edits) })}>
        ${SECTIONS.map(([title, fields]) => html`
          <${Card} title=${title}>
            <div class="settings">
              ${fields.map((field) => html`
                <${Setting} field=${field} onInput=${(input) => setEdits((now) => ({ ...now, [field.path]: input }))}
                  input=${edits[field.path] ?? toInput(field, valueAt(whole, field.path) ?? (field.follows && valueAt(whole, field.follows)))} />`)}
            </div>
          <//>`)}
        <div class="card savebar">
          <span class="quiet">${count ? plural(count, "1 setting is edited.", "{n} settings are edited.") : t("Nothing is edited.")}</span>
          <div class="actions">
            <${Button} off=${!count} onClick=${() => setEdits({})}>${t("Discard")}<//>
            <${Button} submit tone="primary" off=${!count}>${t("Review and save…")}<//>
          </div>
        </div>
      <//>
      <details class="steps">
        <summary>${t("All other settings, as JSON")}</summary>
        <${Form} class="stack" onSubmit=${() => propose({ read: () => parsedPolicy(text), replace: true })}>
          <${Field} label=${t("The whole policy")} class="code" rows="12" hint=${t("Whatever is left out goes back to its default.")}
            value=${text ?? JSON.stringify(own, null, 2)} onInput=${({ target }) => setText(target.value)} />
          <div><${Button} submit off=${text === undefined}>${t("Review and replace…")}<//></div>
        <//>
      </details>`}
    <//>
    ${proposal && html`<${Save} proposal=${proposal} onDone=${saved} onClose=${() => propose()} />`}`;
}

function parsedPolicy(text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Failure(t("This is not valid JSON."), 0, error.message);
  }
}

function Setting({ field: { type, label, hint, options, none }, input, onInput }) {
  if (type === "switch") return html`<div class="whole"><${Check} label=${label} hint=${hint} checked=${input} onChange=${onInput} /></div>`;
  if (type === "choices") {
    return html`
      <fieldset class="whole">
        <legend>${label}</legend>
        ${options.map(([term, words]) => html`
          <${Check} label=${words} checked=${input.includes(term)} onChange=${(checked) => onInput(checked ? [...input, term] : input.filter((each) => each !== term))} />`)}
      </fieldset>`;
  }
  const kind = { number: { type, min: 0, step: "any", required: none === undefined }, lines: { rows: 2 }, choice: { options } }[type];
  return html`<${Field} label=${label} hint=${hint} value=${input} onInput=${({ target }) => onInput(target.value)} ...${kind} />`;
}

function weakens({ field, before, after }) {
  return FIELDS[field]?.protects && (Array.isArray(before) ? before.some((entry) => !after.includes(entry)) : !after);
}

function Save({ proposal: { read, replace }, onDone, onClose }) {
  // The form shows each list whole, so a shorter one is meant.
  const put = async (dry_run, signal) => request("PUT", "policy", { query: { replace, weaken: true, dry_run }, body: read(), signal });
  const plan = useLoad(async (signal) => (await put(true, signal)).change, []);
  const save = useAction(() => put(false).then(onDone));
  return html`
    <${Confirm} title=${t("Save these changes?")} verb=${t("Save")} tone="primary" action=${save} off=${!plan.data?.differences.length} onClose=${onClose}>
      <${Loaded} of=${plan}>${({ differences, expiring, expiring_more }) => html`
        ${differences.some(weakens) && html`<${Notice} tone="warn" title=${t("This turns a protection off.")} />`}
        ${(expiring > 0 || expiring_more) && html`
          <${Notice} tone="warn" title=${t("Stored memories that expire at once, into the archive: {n}", { n: number(expiring) + (expiring_more ? "+" : "") })} />`}
        ${!differences.length && html`<p>${t("Nothing would change.")}</p>`}
        <${Facts} rows=${differences.map(({ field, before, after }) => [
          FIELDS[field]?.label ?? field, html`<${Difference} before=${inWords(FIELDS[field], before)} after=${inWords(FIELDS[field], after)} />`,
        ])} />`}
      <//>
    <//>`;
}
