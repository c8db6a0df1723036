// Signing in, the frame, and the way from page to page.

import { get, session } from "./api.js";
import { attempt, field, fill, h, quiet, report } from "./elements.js";
import { erasures } from "./erasures.js";
import { memories } from "./memories.js";
import { pipeline } from "./pipeline.js";
import { pastRecalls, recall } from "./recall.js";
import { reviews } from "./reviews.js";

// The title, what the page is for, its builder, and whether it needs a key that may audit.
const PAGES = {
  pipeline: ["Pipeline", "Each stage's rate and lag, live.", pipeline],
  memories: ["Memories", "What is known about a person, and what was known before.", memories],
  recall: ["Recall", "Ask as an agent would, and see why each result ranks where it does.", recall],
  past: ["Past recalls", "What each agent asked, and the versions that it was given.", pastRecalls, true],
  reviews: ["Review queue", "Memories that are held until someone decides.", reviews, true],
  erasures: ["Erasures", "Each request, with every sink's receipt and its certificate.", erasures, true],
};
const THEMES = ["system", "light", "dark"];
const brand = (tag) => h(`${tag}.brand`, {}, h("img", { src: "icon.svg", alt: "" }), "mnemolog");
const problem = () => h("p.problem", { role: "alert" });

function signInPage(message = "") {
  Object.assign(session, { key: null, me: null, user: "" });
  const key = h("input", { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
  const form = h("form.stack", { onsubmit: attempt(() => signIn(key.value.trim())) },
    field("API key", key), h("button.primary", {}, "Sign in"));
  const hint = h("p.quiet", {}, h("code", {}, "mnemolog env"), " prints a local stack's key. It is kept until this tab closes.");
  fill(document.body, h("main.card.sign-in", {}, brand("h1"), form, problem(), hint));
  report(message);
  key.focus();
}

async function signIn(key) {
  session.key = key;
  session.me = await get("me");
  session.user = session.me.user_id ?? "";
  session.audits = ["admin", "compliance"].includes(session.me.role);
  openPage();
}

function themeChoice() {
  const options = THEMES.map((name) => h("option", { selected: name === document.documentElement.dataset.theme }, name));
  const onchange = ({ target }) => localStorage.setItem("mnemolog-theme", (document.documentElement.dataset.theme = target.value));
  return field("Theme", h("select", { onchange }, options));
}

function openPage() {
  if (!session.me) return;
  const allowed = Object.keys(PAGES).filter((name) => session.audits || !PAGES[name][3]);
  const current = allowed.find((name) => `#${name}` === location.hash) ?? allowed[0];
  const [title, purpose, build] = PAGES[current];
  const links = allowed.map((name) => h("a", { href: `#${name}`, "aria-current": name === current && "page" }, PAGES[name][0]));
  const { tenant, agent, role } = session.me;
  const account = h("div.account", {}, h("div", {}, h("div", {}, agent), quiet(role, tenant)), themeChoice(),
    h("button", { onclick: () => signInPage() }, "Sign out"));
  const [heading, page] = [h("h1", { tabindex: -1 }, title), h("div.stack")];
  fill(document.body, h("div.shell", {},
    h("aside.side", {}, brand("div"), h("nav", { "aria-label": "Pages" }, links), account),
    h("main", {}, h("header", {}, heading, quiet(purpose)), problem(), page)));
  document.title = `${title} · mnemolog`;
  heading.focus();
  attempt(() => build(page))();
}

document.documentElement.dataset.theme = localStorage.getItem("mnemolog-theme") ?? THEMES[0];
addEventListener("hashchange", openPage);
addEventListener("signed-out", (event) => signInPage(event.detail));
if (session.key) signIn(session.key).catch((error) => signInPage(error.message));
else signInPage();
