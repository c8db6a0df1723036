import { get, post, session } from "./api.js";
import { difference } from "./difference.js";
import { badge, button, card, fill, h, paged, quiet, said, when } from "./elements.js";

export async function reviews(page) {
  fill(page, card("", await paged(async (cursor) => {
    const found = await get("reviews", { cursor });
    return [found.reviews.map(entryOf), found.next_cursor];
  }, "Nothing waits for review.")));
}

function entryOf({ id, status, rule, reason, check, memory, against }) {
  const actions = h("div.row", { role: "status", tabindex: -1 });
  const decide = (verb, done) => async () => {
    const outcome = await post(`reviews/${id}/${verb}`);
    fill(actions, badge(done, "accent"), quiet(outcome.reason)).focus();
  };
  if (session.me.role === "admin") fill(actions, button("Approve", decide("approve", "Approved")), button("Reject", decide("reject", "Rejected"), "danger"));
  return h("li", {},
    h("div.row", {}, badge(status), quiet(memory.user_id, `by ${memory.agent_id}`, memory.source, when(memory.created_at))),
    h("p", {}, said(memory.text)),
    against.map((other) => h("p", {}, quiet(`It would replace this, from a ${other.source} source:`), difference(other.text, memory.text))),
    h("p", {}, quiet(reason, rule, check && `second check: ${check}`)), actions);
}
