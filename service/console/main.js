// Signing in, the frame, and the way from page to page.

import { get, may, randomId, rolesThatMay, session } from "./lib/api.js";
import { useFields, useLoad } from "./lib/hooks.js";
import { html, render, useErrorBoundary, useLayoutEffect, useState } from "./lib/html.js";
import { language, languageTag, listOf, setLanguage, t } from "./lib/language.js";
import { forgetPlaces, usePlace } from "./lib/place.js";
import { roleWord } from "./lib/words.js";
import { AuditLog, PastRecalls } from "./pages/audit.js";
import { Erasures } from "./pages/erasures.js";
import { Keys } from "./pages/keys.js";
import { People } from "./pages/people.js";
import { Policy } from "./pages/policy.js";
import { Recall } from "./pages/recall.js";
import { Reviews } from "./pages/reviews.js";
import { Status } from "./pages/status.js";
import { Button, Field, Form, Heading, Link, Meta, Notice } from "./parts/controls.js";
import { Toasts } from "./parts/dialog.js";
import { Icon } from "./parts/icon.js";
import { Loaded, Problem } from "./parts/loading.js";

const PAGES = [
  { name: "people", group: t("Support"), title: t("People"), Page: People },
  { name: "recall", group: t("Support"), title: t("Playground"), Page: Recall },
  { name: "recalls", group: t("Support"), title: t("Past recalls"), Page: PastRecalls, needs: "audit" },
  { name: "reviews", group: t("Compliance"), title: t("Review queue"), Page: Reviews, needs: "audit" },
  { name: "erasures", group: t("Compliance"), title: t("Privacy requests"), Page: Erasures, needs: "audit" },
  { name: "audit", group: t("Compliance"), title: t("Audit log"), Page: AuditLog, needs: "audit" },
  { name: "status", group: t("Operations"), title: t("Status"), Page: Status },
  { name: "keys", group: t("Operations"), title: t("API keys"), Page: Keys, needs: "administer" },
  { name: "policy", group: t("Operations"), title: t("Policy"), Page: Policy, needs: "administer" },
];
const THEMES = [["system", t("System")], ["light", t("Light")], ["dark", t("Dark")]];
const STORED_THEME = "mnemolog-theme";
const root = document.documentElement;

const Brand = () => html`<span class="brand"><img src="icon.svg" alt="" />mnemolog</span>`;

function Preferences() {
  const [theme, setTheme] = useState(root.dataset.theme);
  function choose({ target }) {
    localStorage.setItem(STORED_THEME, (root.dataset.theme = target.value));
    setTheme(target.value);
  }
  return html`
    <div class="preferences">
      <${Field} label=${t("Theme")} options=${THEMES} value=${theme} onChange=${choose} />
      <${Field} label=${t("Language")} options=${[["en", "English"], ["zh", "中文"]]} value=${language} onChange=${({ target }) => setLanguage(target.value)} />
    </div>`;
}

function SignIn({ refusal, onKey }) {
  const [{ key }, bind] = useFields({ key: "" });
  useLayoutEffect(() => {
    document.title = "mnemolog";
    document.querySelector("input").focus();
  }, []);
  return html`
    <main class="entrance">
      <${Brand} />
      <${Form} class="card body stack" onSubmit=${() => onKey(key.trim())}>
        <h1>${t("Sign in to the console")}</h1>
        <${Field} label=${t("API key")} type="password" required pattern="[ -~]+" ...${bind("key")}
          hint=${t("Ask your admin for one. It is kept until you sign out or close this tab.")} />
        <${Problem} error=${refusal} focus=${false} />
        <${Button} submit tone="primary">${t("Sign in")}<//>
      <//>
      <${Preferences} />
    </main>`;
}

function Content({ page, place }) {
  const [error] = useErrorBoundary(reportError);
  if (error) return html`<${Heading} title=${page.title} /><${Notice} tone="bad" title=${t("This page failed. Reload it to go on.")} />`;
  if (!page) return html`<${Heading} title=${t("There is no such page")} about=${t("Choose one from the menu.")} />`;
  if (may(page.needs)) return html`<${page.Page} place=${place} />`;
  const roles = { role: roleWord(session.me.role), roles: listOf(rolesThatMay(page.needs).map(roleWord)) };
  return html`
    <${Heading} title=${page.title} />
    <${Notice} title=${t("Your key may not open this page.")}><p>${t("Its role is {role}. This page is for: {roles}.", roles)}</p><//>`;
}

function Frame({ onSignOut }) {
  const place = usePlace();
  const [menuOpen, setMenuOpen] = useState(false);
  const page = PAGES.find(({ name }) => name === place.page);
  useLayoutEffect(() => {
    document.title = page ? `${page.title} · mnemolog` : "mnemolog";
  }, [page]);
  const groups = Map.groupBy(PAGES.filter(({ needs }) => may(needs)), ({ group }) => group);
  const fresh = { visit: randomId(4) }; // so that choosing the open page loads it again
  const { agent, role, tenant } = session.me;
  return html`
    <div class="frame">
      <header class=${menuOpen ? "sidebar open" : "sidebar"}>
        <button type="button" class="button skip" onClick=${() => document.querySelector("h1").focus()}>${t("Skip to the content")}</button>
        <div class="top">
          <${Brand} />
          <button type="button" class="button plain menu" aria-expanded=${menuOpen} onClick=${() => setMenuOpen(!menuOpen)}><${Icon} name="menu" />${t("Menu")}</button>
        </div>
        <nav aria-label=${t("Pages")} onClick=${() => setMenuOpen(false)}>
          ${[...groups].map(([group, pages]) => html`
            <p>${group}</p>
            ${pages.map(({ name, title }) => html`<${Link} page=${name} fields=${fresh} aria-current=${name === place.page ? "page" : undefined}><${Icon} name=${name} />${title}<//>`)}`)}
        </nav>
        <div class="account">
          <p><strong>${agent}</strong><${Meta} items=${[roleWord(role), tenant]} /></p>
          <${Preferences} />
          <${Button} onClick=${() => onSignOut()}>${t("Sign out")}<//>
        </div>
      </header>
      <main><${Content} key="${place.page} ${place.visit}" page=${page} place=${place} /><${Toasts} /></main>
    </div>`;
}

// Only a refusal ends the session. While the service is unreachable the key and the place are kept.
function Session({ onSignOut }) {
  const me = useLoad(async (signal) => (session.me = await get("me", {}, signal)), []);
  if (me.data) return html`<${Frame} onSignOut=${onSignOut} />`;
  return html`
    <main class="entrance">
      <h1><${Brand} /></h1>
      <${Loaded} of=${me}>${() => null}<//>
      ${me.error && html`<${Button} onClick=${() => onSignOut()}>${t("Sign out")}<//>`}
    </main>`;
}

function App() {
  const [{ refusal }, setState] = useState({});
  function signOut(why) {
    Object.assign(session, { key: null, me: null });
    forgetPlaces();
    setState({ refusal: why });
  }
  function signIn(key) {
    session.key = key;
    setState({});
  }
  useLayoutEffect(() => addEventListener("key-refused", (event) => signOut(event.detail)), []);
  return session.key ? html`<${Session} onSignOut=${signOut} />` : html`<${SignIn} refusal=${refusal} onKey=${signIn} />`;
}

root.lang = languageTag;
root.dataset.theme = localStorage.getItem(STORED_THEME) ?? "system";
render(html`<${App} />`, document.getElementById("console"));
