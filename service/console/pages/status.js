// Health, with the cause of any fault first; then rates, backlogs and the writes that failed.

import { get, may, post } from "../lib/api.js";
import { useAction, useLoad } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { clock, exactly, number, plural, t } from "../lib/language.js";
import { partWord } from "../lib/words.js";
import { Bars, Chart } from "../parts/chart.js";
import { Badge, Button, Card, Empty, Heading, Notice, Table } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { Loaded, Problem } from "../parts/loading.js";

const every = () => 5;
const MOST_LETTERS = 100;
const JOBS = {
  ingest: t("Stores what agents write"),
  embed: t("Prepares memories for search by meaning"),
  milvus: t("Keeps the search index current"),
  cache: t("Keeps recent turns at hand"),
  erasure: t("Carries erasures through"),
  archive: t("Erases from the archive"),
  audit: t("Signs the audit log"),
  upkeep: t("Expires and tidies memories"),
  distil: t("Derives facts with a model"),
  check: t("Checks sensitive changes"),
};
const CAUSES = {
  not_sealed: t("It was not sent in mnemolog's format."),
  unknown_subject: t("It names a person whom this deployment does not know."),
  unknown_credential: t("It names a key that this deployment does not know."),
  broken_seal: t("It does not decrypt."),
  malformed: t("Its content is not a list of events."),
  revoked: t("It was sent after its key was revoked."),
  not_permitted: t("Its key may not write it."),
  failed: t("The rules failed on it."),
};

export function Status() {
  return html`
    <${Heading} title=${t("Status")} about=${t("Whether each part works, and how much is waiting.")} />
    <${Health} />
    ${may("audit") && html`<${Activity} />`}
    ${may("administer") && html`<${DeadLetters} />`}`;
}

function Health() {
  const status = useLoad((signal) => get("status", {}, signal), [], { every });
  return html`
    <${Loaded} of=${status}>${({ parts }) => {
      // The service lists a cause before its consequences.
      const [cause, ...others] = Object.entries(parts).filter(([, part]) => !part.healthy);
      const toneOf = (part) => (status.error ? "waiting" : part.healthy ? "good" : "bad");
      const words = { waiting: t("Unknown"), good: t("Working"), bad: t("Fault") };
      return html`
        ${!status.error && (cause ? html`
          <${Notice} tone="bad" title=${t("Fault: {part}", { part: partWord(cause[0]) })}>
            <p lang="en">${cause[1].detail}</p>
            ${others.map(([name, part]) => html`<p>${t("Also: {part}", { part: partWord(name) })} <span lang="en">(${part.detail})</span></p>`)}
          <//>` : html`<${Notice} tone="good" title=${t("Everything is working.")} />`)}
        <${Card} title=${t("Parts")} aside=${html`<span class="quiet">${t("Checked at {time}", { time: clock(status.time) })}</span>`}>
          <ul class="parts">
            ${Object.entries(parts).map(([name, part]) => html`
              <li key=${name} class=${toneOf(part)}><${Icon} name=${toneOf(part)} /><span>${partWord(name)}<span class="hint">${words[toneOf(part)]}</span></span></li>`)}
          </ul>
        <//>`;
    }}<//>`;
}

// After the first call only the last minute is asked for, since counting a busy quarter of an hour takes a while.
async function loadActivity(signal, before) {
  if (before && Date.now() - before.asked < 30_000 && before.steps.every(({ events }) => events !== null)) {
    const { steps } = await get("activity", { seconds: 60 }, signal);
    const kept = before.steps.filter(({ end }) => end < steps[0].end);
    if (kept.length < before.steps.length) return { ...before, asked: Date.now(), steps: [...kept, ...steps].slice(-before.steps.length) };
  }
  return { ...(await get("activity", {}, signal)), asked: Date.now() };
}

function Activity() {
  const activity = useLoad(loadActivity, [], { every });
  return html`
    <div><h2>${t("The last 15 minutes")}</h2><p class="quiet">${t("Each bar is 10 seconds. Grey means that there is no reading. What waits is counted for all tenants together.")}</p></div>
    <${Loaded} of=${activity}>${({ steps, step_seconds }) => {
      const series = (read) => steps.map((step) => [step.end, read(step) ?? null]);
      const rate = (name) => series((step) => (step[name] === null ? null : step[name] / step_seconds));
      const total = (name) => (steps.some((step) => step[name] === null) ? "" : t("{n} in all", { n: number(steps.reduce((sum, step) => sum + step[name], 0)) }));
      const estimated = steps.some(({ backlog }) => backlog?.estimated);
      const stages = steps.slice(-2).findLast(({ backlog }) => backlog?.stages)?.backlog.stages;
      return html`
        <div class="charts">
          <${Chart} title=${t("Events processed")} unit=${t("a second")} points=${rate("events")} note=${total("events")} />
          <${Chart} title=${t("Events waiting")} unit=${t("events")} points=${series(({ backlog }) => backlog?.events)}
            note=${estimated ? t("Long queues are estimated.") : t("Accepted, and not processed yet.")} />
          <${Chart} title=${t("Longest wait")} unit=${t("seconds")} points=${series(({ backlog }) => backlog?.oldest_seconds)} note=${t("Of the events that wait.")} />
          <${Chart} title=${t("Recalls")} unit=${t("a second")} points=${rate("recalls")} note=${total("recalls")} />
          <${Chart} title=${t("Waiting for the search index")} unit=${t("memories")} points=${series(({ backlog }) => backlog?.vectors)} note=${t("They are found by keyword meanwhile.")} />
        </div>
        <${Card} flush title=${t("Workers")}>
          ${stages ? html`<${Stages} stages=${stages} series=${series} />` : html`<${Empty}>${t("No reading")}<//>`}
        <//>`;
    }}<//>`;
}

function Stages({ stages, series }) {
  const names = [...new Set([...Object.keys(JOBS), ...Object.keys(stages)])].filter((name) => stages[name]);
  const rows = names.map((name) => [
    name,
    html`${JOBS[name]} <code>${name}</code>`,
    stages[name].workers ? number(stages[name].workers) : html`<${Badge} tone="bad">${t("None")}<//>`,
    number(stages[name].lag),
    html`<${Bars} label=${name} points=${series(({ backlog }) => backlog?.stages?.[name]?.lag)} />`,
  ]);
  return html`<${Table} columns=${[t("Job"), t("Workers"), t("Batches behind"), t("The last 15 minutes")]} rows=${rows} />`;
}

function DeadLetters() {
  const letters = useLoad((signal) => get("dead-letters", { limit: MOST_LETTERS }, signal), [], { every });
  return html`
    <${Card} flush title=${t("Failed writes (dead letters)")}>
      <${Loaded} of=${letters}>${({ dead_letters: found }) => (found.length ? html`
        <${Table} columns=${[t("Cause"), t("Time"), t("Action")]} rows=${found.map((letter) => [
          letter.id,
          html`${CAUSES[letter.cause] ?? letter.cause}<span class="hint" lang="en">${letter.id}: ${letter.detail}</span>`,
          exactly(letter.time),
          html`<${Retry} letter=${letter} onDone=${letters.reload} />`,
        ])} />
        ${found.length === MOST_LETTERS && html`<${Empty}>${plural(MOST_LETTERS, "Only the first is shown.", "Only the first {n} are shown.")}<//>`}` : html`<${Empty}>${t("No write has failed.")}<//>`)}
      <//>
    <//>`;
}

function Retry({ letter, onDone }) {
  const retry = useAction(() => post(`dead-letters/${letter.id}/retry`).finally(onDone));
  const retried = letter.retried_at ?? retry.result?.retried_at;
  if (retried) return html`<span class="quiet" role="status">${t("Sent again {time}", { time: exactly(retried) })}</span>`;
  if (!letter.retryable) return html`<span class="quiet">${t("A retry would fail again. Its sender must write it anew.")}</span>`;
  return html`<${Button} busy=${retry.busy} onClick=${retry.run}>${t("Retry")}<//><${Problem} error=${retry.error} />`;
}
