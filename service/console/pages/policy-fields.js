// The fields of the policy that the form has. `none` is what an empty input stands for, and `scale` its unit.

import { t } from "../lib/language.js";

const DAY = 86_400;
const forEver = t("Leave it empty to keep them until they are deleted.");
const noLimit = t("Leave it empty for no limit.");
const lifetime = (kind, label) => ({ path: `perception.lifetimes.${kind}`, label, hint: forEver, type: "number", scale: DAY, none: "forever" });

export const SECTIONS = [
  [t("Protection"), [
    { path: "guard.quarantine", type: "switch", protects: true, label: t("Quarantine planted instructions"), hint: t("Holds text that tries to give orders to a later agent.") },
    { path: "guard.strict_lane", type: "switch", protects: true, label: t("Hold changes to payment details and permissions"), hint: t("They wait in the review queue, unless their source is verified.") },
    { path: "guard.redact", type: "choices", protects: true, label: t("Secrets to remove before storing"), options: [
      ["password", t("Passwords")], ["card", t("Card numbers")], ["national_id", t("National ids")], ["api_key", t("API keys")], ["private_key", t("Private keys")],
    ] },
    { path: "guard.strict_keys", type: "lines", protects: true, label: t("More keys that need approval"), hint: t("One on each line, such as shipping/*.") },
    { path: "guard.routine_keys", type: "lines", label: t("Keys that never need approval"), hint: t("One on each line, such as shipping/*.") },
  ]],
  [t("Retention"), [
    lifetime("semantic", t("Days to keep facts")),
    lifetime("episodic", t("Days to keep episodes")),
    lifetime("working", t("Days to keep task state")),
    { path: "upkeep.delete_after", type: "number", scale: DAY, label: t("Days in the archive"), hint: t("After these, an expired memory is deleted.") },
    { path: "upkeep.costs.quota", type: "number", none: null, label: t("Most memories for each person"), hint: noLimit },
    { path: "perception.plain_turns", type: "choice", label: t("Turns that state nothing"), options: [["keep", t("Keep them")], ["day", t("Keep them for a day")], ["drop", t("Do not store them")]] },
  ]],
  [t("Recall"), [
    { path: "recall.threshold", type: "number", scale: 0.01, label: t("Least relevance, in percent"), hint: t("Results below it are left out.") },
    { path: "recall.max_tokens", type: "number", label: t("Size of the prompt, in tokens") },
    { path: "recall.profile_size", type: "number", label: t("Profile entries in the prompt") },
  ]],
  [t("Chat model"), [
    { path: "chat.enabled", type: "switch", follows: "recall.use_model", label: t("Let text go to the chat model"), hint: t("This applies only if the deployment has one.") },
    { path: "upkeep.distillation.enabled", type: "switch", label: t("Let it derive facts from finished sessions") },
    { path: "guard.use_model", type: "switch", label: t("Let it approve changes to payment details and permissions"), hint: t("A model can be fooled.") },
  ]],
  [t("Rate limits"), [
    { path: "limits.requests_per_second", type: "number", none: null, label: t("Requests a second"), hint: t("Leave it empty for the deployment's limit.") },
    { path: "limits.events_per_second", type: "number", none: null, label: t("Events a second"), hint: t("Leave it empty for the deployment's limit.") },
  ]],
];

export const FIELDS = Object.fromEntries(SECTIONS.flatMap(([, fields]) => fields).map((field) => [field.path, field]));
