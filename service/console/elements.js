// The pages' building blocks. Every string becomes a text node, so a memory's text is never markup.

export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.filter(Boolean));
  for (const [attribute, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") node.addEventListener(attribute.slice(2), value);
    else if (attribute === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(attribute, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const TONES = {
  good: ["active", "healthy", "purged", "applied"],
  warn: ["pending", "accepted", "hidden", "shredded"],
  bad: ["quarantined", "unhealthy", "overdue"],
};
const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "";

export const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, {}, word);
export const quiet = (...words) => h("span.quiet", {}, words.filter(Boolean).join(" · "));
export const card = (title, ...children) => h("section.card", {}, title && h("h2", {}, title), children);
export const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const number = (value, digits = 0) => value.toLocaleString(undefined, { maximumFractionDigits: digits });
export const field = (label, input, wide) => h(wide ? "label.wide" : "label", {}, label, input);
// Han characters take their Chinese forms only under a Chinese `lang`.
export const said = (text, content = text) => h("span.said", { lang: /\p{Script=Han}/u.test(text) && "zh-Hans" }, content);

export function table(headers, rows, empty) {
  if (!rows.length) return quiet(empty);
  const head = h("thead", {}, h("tr", {}, headers.map((name) => h("th", { scope: "col" }, name))));
  return h("table", {}, head, h("tbody", {}, rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell))))));
}

export function bars(entries, digits) {
  const largest = Math.max(...entries.map(([, value]) => Math.abs(value)), 1e-9);
  return h("div.parts", {}, entries.map(([name, value]) => [
    h("span", {}, name),
    h(value < 0 ? "span.bar.bad" : "span.bar", { style: { width: `${(100 * Math.abs(value)) / largest}%` } }),
    h("span", {}, value.toFixed(digits)),
  ]));
}

export function report(message) {
  fill(document.querySelector(".problem"), message);
}

// Shows an action's failure on the page, and ignores a second press while it runs.
export function attempt(action) {
  return async (event) => {
    event?.preventDefault();
    const pressed = event?.submitter ?? event?.target.closest("button");
    if (pressed?.ariaBusy) return;
    pressed?.setAttribute("aria-busy", "true");
    report("");
    try {
      await action(event);
    } catch (error) {
      report(error.message);
    } finally {
      pressed?.removeAttribute("aria-busy");
    }
  };
}

export const button = (label, action, tone = "") => h(`button.${tone}`, { type: "button", onclick: attempt(action) }, label);

export function pick(action, ...children) {
  const chosen = h("button.pick", { type: "button" }, children);
  chosen.onclick = attempt(() => {
    chosen.closest("ul").querySelector("[aria-current]")?.removeAttribute("aria-current");
    chosen.setAttribute("aria-current", "true");
    return action();
  });
  return h("li", {}, chosen);
}

// `load(cursor)` gives a page's items and the next cursor.
export async function paged(load, empty) {
  const list = h("ul.list");
  let cursor = null;
  const more = button("Show more", next);
  async function next() {
    let items;
    do [items, cursor] = await load(cursor); while (cursor && !items.length);
    list.append(...items);
    more.hidden = !cursor;
  }
  await next();
  return list.children.length ? [list, more] : quiet(empty);
}

// Fills `node` with what `make` gives, unless a later call has overtaken this one.
export async function show(node, make) {
  const turn = (node.turn = {});
  const content = await make();
  if (node.turn === turn) fill(node, content);
}

// Repeats while `node` is on the page and the tab is in view.
export async function live(node, seconds, refresh) {
  let failed = false;
  do {
    try {
      if (!document.hidden) await refresh();
      if (failed) report("");
      failed = false;
    } catch (error) {
      if ((failed = node.isConnected)) report(error.message);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  } while (node.isConnected);
}

export function confirmed(question, action) {
  const dialog = h("dialog", { "aria-label": action }, h("form.stack", { method: "dialog" }, said(question),
    h("div.row", {}, h("button", { value: "" }, "Cancel"), h("button.danger", { value: "yes" }, action))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}
