// What every page is built of.

import { html, useId, useLayoutEffect, useRef } from "../lib/html.js";
import { languageOf, t } from "../lib/language.js";
import { go } from "../lib/place.js";
import { Icon } from "./icon.js";

// A user's text. It cannot reorder the words around it.
export const Said = ({ text, clamp }) => html`<bdi class=${clamp ? "said clamp" : "said"} lang=${languageOf(text)}>${clamp ? text.slice(0, 600) : text}</bdi>`;

export const Badge = ({ tone = "", children }) => html`<span class="badge ${tone}">${children}</span>`;

// Small facts in a line.
export const Meta = ({ items }) => html`<span class="meta">${items.filter(Boolean).map((item) => html`<bdi>${item}</bdi> `)}</span>`;

// A busy button stays in the order of tabs, so that the focus is not lost.
export function Button({ tone = "", icon, label, busy, off, submit, onClick, children }) {
  const click = (event) => (busy || off ? event.preventDefault() : onClick?.());
  return html`
    <button type=${submit ? "submit" : "button"} class="button ${tone} ${busy ? "busy" : ""} ${children ? "" : "square"}"
      aria-disabled=${Boolean(busy || off)} aria-label=${label} title=${label} onClick=${click}>
      ${icon && html`<${Icon} name=${icon} />`}${children}
    </button>`;
}

export function Link({ page, fields, children, ...rest }) {
  function follow(event) {
    if (event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    go(page, fields);
  }
  return html`<a href="#${page}" onClick=${follow} ...${rest}>${children}</a>`;
}

export function Form({ onSubmit, children, ...rest }) {
  function submit(event) {
    event.preventDefault();
    onSubmit();
  }
  return html`<form onSubmit=${submit} ...${rest}>${children}</form>`;
}

// An input; with `options` a choice, and with `rows` a text area.
export function Field({ label, hint, wide, options, ...input }) {
  const id = useId();
  const given = { id, "aria-describedby": hint && `${id}-hint`, autocomplete: "off", ...input };
  const typed = { autocapitalize: "off", spellcheck: false, ...given };
  return html`
    <div class=${wide ? "field wide" : "field"}>
      <label for=${id}>${label}</label>
      ${options
        ? html`<select ...${given}>${options.map(([value, words]) => html`<option value=${value}>${words}</option>`)}</select>`
        : input.rows ? html`<textarea ...${typed} />` : html`<input ...${typed} />`}
      ${hint && html`<p class="hint" id="${id}-hint">${hint}</p>`}
    </div>`;
}

export function Check({ label, hint, checked, onChange }) {
  return html`
    <label class="check">
      <input type="checkbox" checked=${checked} onChange=${({ target }) => onChange(target.checked)} />
      <span>${label}${hint && html`<span class="hint">${hint}</span>`}</span>
    </label>`;
}

export function Card({ title, aside, flush, children }) {
  const id = useId();
  return html`
    <section class="card" aria-labelledby=${title && id}>
      ${title && html`<header><h2 id=${id}>${title}</h2>${aside}</header>`}
      <div class=${flush ? "flush" : "body"}>${children}</div>
    </section>`;
}

// The page's heading takes the focus when it appears. `back` is the page that leads here, with its name.
export function Heading({ title, about, back, children }) {
  const heading = useRef();
  useLayoutEffect(() => {
    scrollTo(0, 0);
    heading.current.focus({ preventScroll: true });
  }, []);
  return html`
    <header class="heading">
      <div>
        ${back && html`<${Link} class="back" page=${back[0]}><${Icon} name="back" />${back[1]}<//>`}
        <h1 ref=${heading} tabindex="-1">${title}</h1>
        ${about && html`<p class="quiet">${about}</p>`}
      </div>
      <div class="actions">${children}</div>
    </header>`;
}

// With `focus`, it answers something that the user did: it comes into view and takes the focus.
export function Notice({ tone = "info", title, focus, children }) {
  const notice = useRef();
  useLayoutEffect(() => {
    if (focus) notice.current.focus();
  }, [focus]);
  return html`
    <div ref=${notice} class="notice ${tone}" role=${tone === "bad" ? "alert" : "status"} tabindex="-1">
      <${Icon} name=${tone} />
      <div>${title && html`<strong>${title}</strong>`}${children}</div>
    </div>`;
}

export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

export function Facts({ rows }) {
  const shown = rows.filter((row) => row && (row[1] || row[1] === 0));
  return html`<dl class="facts">${shown.map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

// On a phone each row becomes a block, in which the cells carry their column's name.
export function Table({ columns, rows }) {
  return html`
    <table>
      <thead><tr>${columns.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
      <tbody>
        ${rows.map(([key, ...cells]) => html`<tr key=${key}>${cells.map((cell, at) => html`<td data-column=${columns[at]}><div>${cell}</div></td>`)}</tr>`)}
      </tbody>
    </table>`;
}

// A line of a list that opens something.
export function Row({ onClick, current, before, children }) {
  return html`
    <li class="row">
      ${before}
      <button type="button" aria-current=${current ? "true" : undefined} onClick=${onClick}><span>${children}</span><${Icon} name="next" /></button>
    </li>`;
}

export function Raw({ value, title = t("Technical details") }) {
  return html`<details><summary>${title}</summary><pre>${JSON.stringify(value, null, 2)}</pre></details>`;
}
