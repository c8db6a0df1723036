import { get, session } from "./api.js";
import { difference } from "./difference.js";
import { attempt, badge, card, field, fill, h, paged, pick, quiet, said, show, when } from "./elements.js";

const EVERY_STATUS = JSON.stringify({ status: { $in: ["active", "pending", "quarantined", "superseded", "expired"] } });
const COMPARED = ["value", "metadata", "importance", "confidence", "expires_at"];

export async function memories(page) {
  const user = h("input", { required: true, value: session.user, autocomplete: "off" });
  const status = h("select", {}, h("option", { value: "" }, "Active"), h("option", { value: EVERY_STATUS }, "Every status"));
  const result = h("div.stack");
  const open = () => show(result, () => person((session.user = user.value), status.value));
  fill(page, h("form.card.row", { onsubmit: attempt(open) }, field("User id", user, true), field("Show", status), h("button.primary", {}, "Open")), result);
  if (session.user) await open();
}

async function person(user_id, filters) {
  const all = await get("memories", { user_id, filters: EVERY_STATUS, limit: 1000 });
  if (!all.memories.length) return card("", quiet("Nothing is held about this user, or nothing that this key may see."));
  const clock = h("select", {}, h("option", { value: "known_at" }, "What was known"), h("option", { value: "as_of" }, "What was true"));
  const [slider, moment] = [h("input", { type: "range", min: 0 }), h("output.quiet")];
  const [list, detail] = [h("div"), h("div", {}, quiet("Choose a memory to see its versions."))];
  const versions = [...all.memories];
  let stops = [];

  // The slider stops just after each change that is known so far; its last stop is the present.
  function placeStops(at) {
    const times = versions.flatMap((each) => (clock.value === "as_of" ? [each.time] : [each.created_at, each.updated_at]));
    const now = Date.now();
    stops = [...new Set(times.map((time) => Date.parse(time) + 1))].filter((time) => time < now).sort((a, b) => a - b);
    slider.max = stops.length;
    slider.value = stops.includes(at) ? stops.indexOf(at) : stops.length;
  }
  async function choose(memory) {
    const history = (await get(`memories/${memory.id}/history`)).versions;
    versions.push(...history);
    placeStops(stops[slider.value]);
    return timeline(history);
  }
  function travel() {
    const at = stops[slider.value];
    slider.ariaValueText = moment.value = at ? when(at) : "Now";
    return show(list, () => paged(async (cursor) => {
      const found = await get("memories", { user_id, filters, cursor, [clock.value]: at && new Date(at).toISOString() });
      return [found.memories.map((memory) => pick(() => show(detail, () => choose(memory)), summary(memory))), found.next_cursor];
    }, "Nothing at this time."));
  }
  let pause;
  slider.oninput = () => {
    clearTimeout(pause);
    pause = setTimeout(attempt(travel), 80);
  };
  clock.onchange = attempt(() => travel(placeStops()));
  await travel(placeStops());
  return [
    h("div.card.row", {}, field("Clock", clock), h("div.wide", {}, field("Go back in time", slider), moment)),
    h("div.split", {}, card("Memories", list), card("Versions", detail)),
  ];
}

export function summary(memory) {
  const marks = [memory.status !== "active" && badge(memory.status), memory.type !== "message" && badge(memory.type.replaceAll("_", " "), "accent")];
  const facts = [memory.kind, memory.version > 1 && `version ${memory.version}`, memory.agent_id, memory.source, when(memory.time)];
  return [said(memory.text), h("span.row", {}, marks, quiet(...facts))];
}

function timeline(versions) {
  const entries = versions.map((version, place) => {
    const before = versions[place - 1];
    const changed = COMPARED.map((name) => [name, JSON.stringify(before?.[name]), JSON.stringify(version[name])])
      .filter(([name, old, now]) => before && old !== now && (name !== "expires_at" || version.rule === "patch"));
    return h("li", {},
      h("div.row", {}, h("strong", {}, `Version ${version.version}`), badge(version.status), quiet(version.action, version.rule)),
      h("p", {}, before ? difference(before.text, version.text) : said(version.text)),
      changed.map(([name, old, now]) => h("div.row.quiet", {}, `${name}:`, difference(old, now))),
      quiet(`by ${version.agent_id}`, `true from ${when(version.time)}`, `stored ${when(version.updated_at)}`));
  });
  const fields = h("details", {}, h("summary", {}, "All fields"), h("pre", {}, JSON.stringify(versions.at(-1), null, 2)));
  return h("div.stack", {}, h("ol.timeline", {}, entries.reverse()), fields);
}
