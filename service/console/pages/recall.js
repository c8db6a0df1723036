// The playground: a recall as an agent would make it, with the reasons for its order.

import { post, session } from "../lib/api.js";
import { pick, useFields, useLoad } from "../lib/hooks.js";
import { html } from "../lib/html.js";
import { listOf, number, plural, t, when } from "../lib/language.js";
import { move } from "../lib/place.js";
import { partWord } from "../lib/words.js";
import { Button, Card, Empty, Facts, Field, Form, Heading, Notice, Raw, Said } from "../parts/controls.js";
import { Loaded } from "../parts/loading.js";
import { Summary } from "../parts/memory.js";
import { MemoryDrawer } from "./memory.js";

const REASONS = {
  keywords: t("Words in common with the question"),
  exact: t("Has the id or key that was asked for"),
  vector: t("Closeness in meaning"),
  neighbours: t("What was said just before and after"),
  session: t("How well its conversation matches"),
  speaker: t("Who said it"),
  time: t("Fits the time that was asked about"),
  topic: t("On the topic of the question"),
  substance: t("How much it says"),
  variety: t("Its conversation has better results"),
  importance: t("Its importance"),
  confidence: t("How sure its writer was"),
  use: t("Used or repeated before"),
  freshness: t("How recent it is"),
  corrects: t("Corrects another result"),
  superseded: t("Is an earlier version"),
  reranker: t("The reranker's opinion"),
};
// These are in an explanation too, and are no parts of the total.
const MEASURES = ["total", "cosine", "coverage"];
const LEVELS = { L1: t("The session's latest turns"), L2: t("A search of all memories"), L3: t("A flow's memories, then a search") };

// In hundredths, rounded so that the parts add up to the rounded total.
function pointsOf(explanation) {
  const total = Math.round(100 * explanation.total);
  const parts = Object.entries(explanation).filter(([name, value]) => value && !MEASURES.includes(name))
    .map(([name, value]) => ({ name, exact: 100 * value, points: Math.floor(100 * value) }))
    .sort((a, b) => b.exact - b.points - (a.exact - a.points));
  const missing = total - parts.reduce((sum, { points }) => sum + points, 0);
  for (const part of parts.slice(0, Math.max(missing, 0))) part.points++;
  return { total, parts: parts.filter(({ points }) => points).sort((a, b) => b.points - a.points) };
}

const decimal = (points) => (points / 100).toFixed(2).replace("-", "−");

export function Recall({ place }) {
  const asked = { ...pick(place, "query", "session", "flow"), user: place.user ?? session.me.user_id ?? "", most: place.most ?? "10" };
  const [fields, bind] = useFields(asked);
  return html`
    <${Heading} title=${t("Playground")} about=${t("Ask as an agent would, and see why each memory ranks where it does.")} />
    <${Card} flush>
      <${Form} class="toolbar" onSubmit=${() => move({ ...fields, asked: Date.now() })}>
        <${Field} label=${t("User id")} required ...${bind("user")} />
        <${Field} wide label=${t("Question")} required ...${bind("query")} />
        <${Button} submit tone="primary">${t("Recall")}<//>
        <details class="whole">
          <summary>${t("More options")}</summary>
          <div class="fields">
            <${Field} label=${t("Session")} ...${bind("session")} />
            <${Field} label=${t("Flow")} ...${bind("flow")} />
            <${Field} label=${t("Most results")} type="number" min="1" max="200" required ...${bind("most")} />
          </div>
        </details>
      <//>
    <//>
    ${asked.query && html`<${Answer} asked=${asked} place=${place} />`}`;
}

function Answer({ asked, place }) {
  const answer = useLoad((signal) => post("recall", {
    user_id: asked.user, query: asked.query, top_k: Number(asked.most), explain: true, session_id: asked.session || undefined,
    flow: asked.flow || undefined, timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  }, signal), [asked, place.asked]);
  return html`
    <${Loaded} of=${answer}>${({ memories, context, degraded, trace }) => html`
      ${degraded.length > 0 && html`<${Notice} tone="warn" title=${t("It had to do without: {parts}. The results may be worse than usual.", { parts: listOf(degraded.map(partWord)) })} />`}
      <div class="columns">
        <${Card} flush title=${t("Results")} aside=${html`<span class="quiet" role="status">${plural(memories.length, "1 memory", "{n} memories")}</span>`}>
          ${memories.length
            ? html`<ol class="results">${memories.map((memory, at) => html`<${Result} memory=${memory} rank=${at + 1} below=${memories.slice(at + 1)} trace=${trace} />`)}</ol>`
            : html`<${Empty}>${t("Nothing was found.")}<//>`}
        <//>
        <div class="stack">
          <${Card} title=${t("What the agent would be given")}>
            ${context ? html`<pre><${Said} text=${context} /></pre>` : html`<${Empty}>${t("Nothing.")}<//>`}
          <//>
          <${Card} title=${t("How it was answered")}>
            <${Facts} rows=${[
              [t("From"), LEVELS[trace.level] ?? trace.level],
              [t("Flow"), trace.flow],
              [t("Period"), trace.period && `${when(trace.period.start)} – ${when(trace.period.end)}`],
              [t("Reworded as"), trace.rewritten && html`<${Said} text=${trace.rewritten} />`],
              [t("Least relevance"), trace.threshold ? `${number(100 * trace.threshold)}%` : null],
              [t("Time taken"), `${number(trace.steps.reduce((sum, step) => sum + step.milliseconds, 0))} ms`],
            ]} />
            <${Raw} value=${trace} />
          <//>
        </div>
      </div>`}
    <//>
    ${place.memory && html`<${MemoryDrawer} key=${place.memory} id=${place.memory} onChange=${answer.reload} />`}`;
}

// Results are in order of their points, but for these cases.
function exceptionOf({ explanation }, rank, below, trace) {
  if (!explanation) return trace.level === "L1" ? t("It is one of the latest turns, which are not ranked by points.") : t("The flow asks for it, so it is not ranked by points.");
  const passed = below.findIndex((other) => other.explanation?.total > explanation.total);
  if (passed < 0) return null;
  const n = rank + passed + 1;
  return trace.flow
    ? t("It has fewer points than result {n}. It is above it because the flow asks for it, or as the later statement.", { n })
    : t("It has fewer points than result {n}. It was moved up as a later statement about the same thing.", { n });
}

function Result({ memory, rank, below, trace }) {
  const exception = exceptionOf(memory, rank, below, trace);
  return html`
    <li>
      <span class="rank" aria-hidden="true">${rank}</span>
      <div class="stack tight">
        <button type="button" class="open" onClick=${() => move({ memory: memory.id })}><${Summary} memory=${memory} /></button>
        ${exception && html`<p class="exception">${exception}</p>`}
        ${memory.corrected_later && html`<p class="exception">${t("A later memory corrects it.")}</p>`}
        ${memory.explanation && html`<${Points} memory=${memory} open=${rank === 1} />`}
      </div>
    </li>`;
}

function Points({ memory, open }) {
  const { total, parts } = pointsOf(memory.explanation);
  const largest = Math.max(1, ...parts.map(({ points }) => Math.abs(points)));
  return html`
    <details open=${open}>
      <summary>${t("{points} points, {relevance}% relevance", { points: decimal(total), relevance: number(100 * memory.score) })}</summary>
      <dl class="points">
        ${parts.map(({ name, points }) => html`
          <div>
            <dt>${REASONS[name] ?? name}</dt>
            <dd><span class=${points < 0 ? "bar bad" : "bar"} style=${{ width: `${(6 * Math.abs(points)) / largest}rem` }} /><span>${decimal(points)}</span></dd>
          </div>`)}
        <div class="total"><dt>${t("Total")}</dt><dd><span>${decimal(total)}</span></dd></div>
      </dl>
    </details>`;
}
