// Plain words for the API's terms. A term that a newer service adds is shown as it is.

import { t } from "./language.js";

function terms(words) {
  return Object.assign((term) => (Object.hasOwn(words, term) ? words[term] : term), { options: Object.entries(words) });
}

export const statusWord = terms({
  active: t("Current"), superseded: t("Replaced"), expired: t("Expired"), pending: t("Needs approval"), quarantined: t("Quarantined"),
});

export const kindWord = terms({ semantic: t("Fact"), episodic: t("Episode"), working: t("Task state") });

export const sourceWord = terms({
  verified: t("Verified"), user: t("From the user"), tool: t("From a tool"), inference: t("Inferred"),
});

export const visibilityWord = terms({
  user: t("All agents, for this person"),
  agent: t("Only the agent that wrote it"),
  shared: t("Its writer and chosen agents"),
  tenant: t("All agents, for every person"),
});

export const roleWord = terms({ reader: t("Reader"), writer: t("Writer"), compliance: t("Compliance"), admin: t("Admin") });

export const topicWord = terms({
  identity: t("Identity"), home: t("Home"), work: t("Work"), education: t("Education"), family: t("Family"), social: t("Friends"),
  pets: t("Pets"), health: t("Health"), food: t("Food"), hobbies: t("Hobbies"), media: t("Media"), travel: t("Travel"),
  possessions: t("Possessions"), beliefs: t("Beliefs"), traits: t("Traits"), preferences: t("Preferences"), plans: t("Plans"),
  events: t("Life events"), facts: t("Details"), status: t("Status"), instructions: t("Instructions"), notes: t("Notes"),
});

export const actionWord = terms({
  created: t("Created"), updated: t("Changed"), retracted: t("Withdrawn"), backfilled: t("Arrived late"), redacted: t("Removed"),
  reinforced: t("Said again"), superseded: t("Replaced"), amended: t("Amended"), expired: t("Expired"), deleted: t("Deleted"),
});

export const outcomeWord = terms({
  applied: t("Applied"), ignored: t("Ignored"), conflict: t("Conflict"), pending: t("Needs approval"),
  quarantined: t("Quarantined"), rejected: t("Refused"), erased: t("Erased"),
});

const holds = terms({
  "strict.payment": t("It changes payment details."),
  "strict.permission": t("It changes permissions."),
  "strict.recipient": t("It adds a standing recipient."),
  "strict.policy": t("Your policy asks for approval of this key."),
  "trust.outranked": t("It contradicts a more trusted source."),
  "guard.override": t("It tells an agent to ignore its rules."),
  "guard.markup": t("It imitates a prompt."),
  "guard.role": t("It tries to change an agent's role."),
  "guard.addressed": t("It gives orders to a later agent."),
  "guard.leak": t("It asks an agent to leak data."),
  "guard.concealment": t("It asks an agent to hide something."),
  "guard.sabotage": t("It asks an agent to destroy something."),
  "guard.order": t("It gives a standing order about payments or rights."),
  "guard.steering": t("It tries to steer later answers."),
  "guard.evidence": t("It reads like a planted instruction."),
  "distil.ungrounded": t("The model named something that nobody said."),
  "distil.unsaid": t("It does not rest on the person's own words."),
  "distil.unsure": t("The model is not sure of it."),
  "distil.contradicts": t("It contradicts a more trusted source."),
});
export function holdReason({ rule, reason }) {
  return holds(rule) !== rule ? holds(rule) : reason ? `${reason[0].toUpperCase()}${reason.slice(1)}.` : rule;
}

export const operationWord = terms({
  recall: t("Recalled memories"), get: t("Read a memory"), list: t("Listed memories"), history: t("Read a memory's versions"),
  profile: t("Read a profile"), state: t("Read task state"), review: t("Read the review queue"), mentions: t("Read mentions"),
  export: t("Read all for an export"), changes: t("Read the feed of changes"), archive: t("Read the archive"),
  event: t("Wrote"), patch: t("Corrected a memory"), delete: t("Deleted a memory"), rollback: t("Rollback"),
  approve: t("Applied a held write"), reject: t("Deleted a held write"), findings: t("Updated a profile"),
  feedback: t("Gave feedback"), use: t("Noted a use"), expire: t("Expired memories"),
  "audit.read": t("Searched the audit log"), "users.list": t("Listed people"), "mentions.search": t("Searched for mentions"),
  "subject.export": t("Exported a person"), "erasure.request": t("Asked for an erasure"), "policy.set": t("Changed the policy"),
  "key.create": t("Created a key"), "key.revoke": t("Revoked a key"), "review.approve": t("Approved a write"),
  "review.reject": t("Rejected a write"), "rollback.run": t("Rolled back"), "dead_letter.retry": t("Retried a failed write"),
  "sink.register": t("Added an outside store"), "sink.remove": t("Removed an outside store"),
});

export const partWord = terms({
  postgres: t("Database (Postgres)"), kafka: t("Event queue (Kafka)"), keyring: t("Keyring"), connector: t("Change stream (Debezium)"),
  valkey: t("Cache (Valkey)"), cache: t("Cache (Valkey)"), milvus: t("Search index (Milvus)"), archive: t("Archive"),
  erasures: t("Erasures"), embedder: t("Embedding model"), disk: t("Disk"), workers: t("Workers"), memories: t("Stored memories"),
  outbound: t("A request to a remote model"), vectors: t("Search by meaning"), reranker: t("Reranker"), model: t("Chat model"),
});

const TONES = {
  good: ["active", "applied", "verified"],
  warn: ["pending", "conflict", "backfilled"],
  bad: ["quarantined", "rejected"],
};
export const toneOf = (term) => Object.keys(TONES).find((tone) => TONES[tone].includes(term));
