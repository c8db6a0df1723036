"""Screens an event: redacts it, and decides it only if nothing speaks against that."""

from dataclasses import dataclass
from typing import Any

from mnemolog.memory import decide as deciding
from mnemolog.memory.commands.command import may_see
from mnemolog.memory.draft import Draft
from mnemolog.memory.guard.hold import hold, repeat_key_of
from mnemolog.memory.guard.trust import OUTRANKED, outranking
from mnemolog.memory.state import Decision, State
from mnemolog.perception.guard.redaction import redact, redact_json
from mnemolog.perception.guard.verdicts import Concern, concern_in, concern_with_key, said_in
from mnemolog.perception.perceived import Perceived
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy.guard import GuardPolicy
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Record


def without_secrets(event: Event, policy: GuardPolicy) -> Event:
    """The same object if it has none. Ids and keys are names, and stay."""
    if not (kinds := policy.redact):
        return event
    changed: dict[str, Any] = {}
    if event.text and (text := redact(event.text, kinds)) != event.text:
        changed["text"] = text
    for name, label in (("value", event.key), ("metadata", None), ("entities", None)):
        if (given := getattr(event, name)) and (kept := redact_json(given, kinds, label or "")) != given:
            changed[name] = kept
    return event.model_copy(update=changed) if changed else event


@dataclass(slots=True)
class Screened:
    """All that can be known of an event before any state is locked."""

    perceived: Perceived
    context: EventContext
    concern: Concern | None
    repeat_key: str | None = None

    @classmethod
    def of(cls, perceived: Perceived, context: EventContext) -> "Screened":
        event, policy = perceived.event, context.policy.guard
        # What would be stored, which leaves out an echo of recalled context.
        said = " ".join([part.text for part in perceived.parts])
        # Working memory with a text of its own never puts its value in a prompt.
        value = None if event.kind == "working" and event.text else event.value
        if value or event.metadata or event.speaker:
            said = said_in(said, value, event.metadata, event.speaker)
        concern = concern_in(said, perceived.source, policy)
        if concern is None and event.key is not None:
            concern = concern_with_key(event.key, value, perceived.source, policy)
        screened = cls(perceived, context, concern)
        # The least trusted sources are the ones that get outranked again and again.
        if concern is not None or (event.key is not None and perceived.source in ("tool", "inference")):
            screened.repeat_key = repeat_key_of(context.writer.agent, event.given())
        return screened

    def add_reads(self, reads: ReadSet) -> None:
        deciding.add_reads(reads, self.perceived)
        if self.repeat_key is not None:
            reads.repeat_keys.add(self.repeat_key)

    def decide(self, state: State) -> Decision:
        decision = decide_in_sight(state, self.perceived, self.context)
        if decision.status != "applied":
            return decision
        against = outranking(state, decision, self.perceived.source, self.context)
        concern = self.concern or self._changed_key(decision)
        if against and (concern is None or concern.status != "quarantined"):
            event = self.perceived.event
            if event.has_value and all(r.key == event.key and _same(r.value, event.value) for r in against):
                return Decision(
                    "ignored", (), against[0], "trust.agrees", "a more trusted source says the same"
                )
            concern = OUTRANKED
        # Saying again what is already active brings nothing new in.
        if concern is None or (not against and all(c.action == "reinforced" for c in decision.changes)):
            return decision
        replaced = [
            r for c in decision.changes if c.action != "reinforced" and (r := state.by_id(c.record.id))
        ]
        against = against or list({record.id: record for record in replaced}.values())
        fields = self.perceived.event.given()
        return hold(state, self.context, concern, self._asked(state, decision), against, event=fields)

    def _changed_key(self, decision: Decision) -> Concern | None:
        """A turn can change a keyed fact too, in words that no pattern foresaw."""
        if self.perceived.event.key is None:
            for change in decision.changes:
                record = change.record
                if record.key is not None and change.action in ("updated", "retracted"):
                    policy = self.context.policy.guard
                    if concern := concern_with_key(record.key, record.value, self.perceived.source, policy):
                        return concern
        return None

    def _asked(self, state: State, decision: Decision) -> Record:
        event, parts = self.perceived.event, self.perceived.parts
        text = event.text or (f"{event.key}: (retracted)" if event.retract else parts[0].text)
        draft = Draft(state, self.perceived, self.context)
        return draft.compose(event.type, text, key=event.key, value=event.value, repeat_key=self.repeat_key)


def decide_in_sight(state: State, perceived: Perceived, context: EventContext) -> Decision:
    """An agent may share with an audience that it is not in. It must not touch, or learn of, what others
    have shared there."""
    decision, event = deciding.decide(state, perceived, context), perceived.event
    if event.visibility != "shared":
        return decision
    records = [change.record for change in decision.changes] + ([decision.main] if decision.main else [])
    ids = {id for record in records for id in (record.id, *record.links, *record.origins)}
    if all(may_see(context.writer, known) for id in ids if (known := state.by_id(id))):
        return decision
    if event.key is not None:
        return Decision(
            "rejected", reason="key: is in use among these agents, and this one is not one of them"
        )
    draft = Draft(state, perceived, context)
    turns = [draft.create(draft.compose(event.type, part.text, rule="turn")) for part in perceived.parts]
    return Decision("applied", tuple(draft.changes), turns[0], "turn")


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
