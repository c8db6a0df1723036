import { get, post, session } from "./api.js";
import { attempt, badge, button, card, confirmed, field, fill, h, live, number, paged, pick, quiet, show, table, when } from "./elements.js";

const STEPS = { requested_at: "Requested", hidden_at: "Hidden", shredded_at: "Key destroyed", purged_at: "Purged" };
const finished = (erasure) => ["purged", "no_data"].includes(erasure.status);

export async function erasures(page) {
  const [user, reference] = [h("input", { required: true, autocomplete: "off" }), h("input", { autocomplete: "off" })];
  const [list, detail] = [h("div"), h("div", {}, quiet("Choose an erasure to see its receipts."))];
  const refresh = () => show(list, () => paged(async (cursor) => {
    const found = await get("erasures", { cursor });
    return [found.erasures.map((each) => pick(() => follow(each), heading(each))), found.next_cursor];
  }, "No erasure has been asked for."));

  function follow(erasure) {
    const view = h("div", {}, progress(erasure));
    fill(detail, view);
    live(view, 1, async () => {
      if (finished(erasure)) return;
      fill(view, progress((erasure = await get(`erasures/${erasure.id}`))));
      if (finished(erasure)) await refresh();
    });
  }
  async function erase({ target }) {
    if (!(await confirmed(`Erase everything about ${user.value}? This cannot be undone.`, "Erase for good"))) return;
    follow(await post("erasures", { scope: "user", user_id: user.value, reference: reference.value || undefined }));
    if (session.user === user.value) session.user = "";
    target.reset();
    await refresh();
  }
  fill(page, h("form.card.row", { onsubmit: attempt(erase) }, field("User id", user, true), field("Reference, such as a ticket", reference), h("button.danger", {}, "Erase…")),
    h("div.split", {}, card("Requests", list), card("Progress", detail)));
  await refresh();
}

function heading(erasure) {
  return [
    h("span.row", {}, badge(erasure.status), erasure.overdue && badge("overdue"), erasure.repeated && badge("repeated", "warn"), h("code", {}, erasure.reference ?? erasure.id)),
    quiet(`scope: ${erasure.scope}`, when(erasure.requested_at)),
  ];
}

function progress(erasure) {
  const receipts = erasure.receipts.map((each) => [each.sink, number(each.count), when(each.time)]);
  const pending = erasure.waiting_for.map((sink) => [sink, "", badge("waiting", "warn")]);
  return [
    heading(erasure)[0],
    erasure.warning && h("p", {}, erasure.warning),
    h("h3", {}, "Steps"), table(["Step", "Time"], Object.entries(STEPS).filter(([name]) => erasure[name]).map(([name, step]) => [step, when(erasure[name])])),
    h("h3", {}, "Receipts"), table(["Sink", "Deleted", "Time"], [...receipts, ...pending], "Nothing was stored."),
    erasure.certificate && certificateOf(erasure.certificate),
  ];
}

function certificateOf(certificate) {
  function download() {
    const href = URL.createObjectURL(new Blob([JSON.stringify(certificate, null, 2)], { type: "application/json" }));
    h("a", { href, download: `erasure-${certificate.erasure_id}.json` }).click();
    URL.revokeObjectURL(href);
  }
  const remains = certificate.remains.map((each) => [each.detail, each.until ? when(each.until) : "no set end"]);
  return [
    h("h3", {}, "Certificate"),
    h("div.row.spread", {}, quiet(`Asked for by ${certificate.operator}`, `signed with key ${certificate.key_id}`), button("Download", download)),
    h("details", {}, h("summary", {}, "What remains, and until when"), table(["What", "Until"], remains, "Nothing.")),
  ];
}
