// How loading, failure and stale content look.

import { html, useLayoutEffect, useRef } from "../lib/html.js";
import { clock, t } from "../lib/language.js";
import { Button, Empty, Notice } from "./controls.js";

export function Problem({ error, focus = true, children }) {
  return error && html`
    <${Notice} tone="bad" title=${error.message} focus=${focus && error}>
      ${error.detail && html`<p lang="en">${error.detail}</p>`}${children}
    <//>`;
}

// `of` is from `useLoad`, and the child is a function of its data.
export function Loaded({ of: { data, error, busy, time, reload }, children }) {
  const known = data !== undefined;
  return html`
    <${Problem} error=${error} focus=${false}>
      ${known && html`<p>${t("What you see is from {time}, and may be out of date.", { time: clock(time) })}</p>`}
      <${Button} busy=${busy} onClick=${reload}>${t("Try again")}<//>
    <//>
    ${known
      ? html`<div class=${error ? "loaded stale" : "loaded"} aria-busy=${busy}>${children(data)}</div>`
      : !error && html`<p class="empty loading" aria-busy="true">${t("Loading…")}</p>`}`;
}

// `of` is from `usePaged`, and the child makes an item's line.
export function List({ of, empty, children }) {
  const [list, focusAt] = [useRef(), useRef()];
  const count = of.data?.items.length;
  useLayoutEffect(() => {
    list.current?.children[focusAt.current]?.querySelector("button")?.focus();
    focusAt.current = undefined;
  }, [count]);
  function showMore() {
    focusAt.current = count;
    of.showMore();
  }
  return html`
    <${Loaded} of=${of}>${({ items, more }) => html`
      ${items.length ? html`<ul class="rows" ref=${list}>${items.map(children)}</ul>` : html`<${Empty}>${empty}<//>`}
      ${more && html`<div class="more"><${Button} busy=${of.busy} onClick=${showMore}>${t("Show more")}<//></div>`}`}
    <//>`;
}
