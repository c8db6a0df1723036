"""Decides an event, and holds it for review if screening or a more trusted memory speaks against it."""

from typing import Any

from mnemolog.memory.compare_and_swap import decide_keyed
from mnemolog.memory.draft import Draft
from mnemolog.memory.guard.hold import hold, repeat_key_of
from mnemolog.memory.guard.trust import OUTRANKED, may_see, outranking_event
from mnemolog.memory.state import Decision, State
from mnemolog.memory.talk.turns import decide_talk
from mnemolog.perception.guard.verdicts import Concern, concern_with_key
from mnemolog.perception.perceived import SOMEONE, Perceived
from mnemolog.perception.rules.entities import ANY_KIND
from mnemolog.perception.rules.persons import key_of
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Record

# A fact whose value is an id has that id's key as its repeat key.
_ID_KEYS = key_of(ANY_KIND, "")


def add_reads(reads: ReadSet, perceived: Perceived) -> None:
    """Name all that `decide` may look at for this event."""
    if perceived.event.key is not None:
        reads.keys.add(perceived.event.key)
        return
    for part in perceived.parts:
        if part.repeat_key is not None:
            reads.repeat_keys.add(part.repeat_key)
        reads.keys.update(part.spare_keys)
        if part.revision is not None:
            reads.repeat_keys.update(key for key in part.spare_keys if key.startswith(_ID_KEYS))
        for claim in part.claims:
            if SOMEONE not in claim.key:
                reads.keys.add(claim.key)
                if claim.key.startswith(_ID_KEYS):
                    reads.repeat_keys.add(claim.key)
        if part.looks_back:
            reads.sessions.add(perceived.event.session_id)
            reads.latest |= part.looks_far


def decide(state: State, perceived: Perceived, context: EventContext) -> Decision:
    """`state` is left as it is; the caller evolves it with each change."""
    if perceived.rejected is not None:
        return Decision("rejected", reason=perceived.rejected)
    if perceived.ignored is not None:
        return Decision("ignored", rule=perceived.ignored)
    draft = Draft(state, perceived, context)
    return decide_talk(draft) if perceived.event.key is None else decide_keyed(draft, perceived.event.key)


def add_event_reads(
    reads: ReadSet, perceived: Perceived, concern: Concern | None, context: EventContext
) -> None:
    add_reads(reads, perceived)
    if repeat_key := _repeat_key(perceived, concern, context):
        reads.repeat_keys.add(repeat_key)


def decide_event(
    state: State, perceived: Perceived, concern: Concern | None, context: EventContext
) -> Decision:
    """`concern` is what screening found."""
    decision, event = decide_in_sight(state, perceived, context), perceived.event
    if decision.status != "applied":
        return decision
    cause = concern or _concern_with_changed_key(decision, perceived, context)
    against = outranking_event(state, decision, perceived, context)
    if against and (cause is None or cause.status != "quarantined"):
        if event.has_value and all(r.key == event.key and _same(r.value, event.value) for r in against):
            return Decision("ignored", (), against[0], "trust.agrees", "a more trusted source says the same")
        cause = OUTRANKED
    # Saying again what is already active brings nothing new in.
    if cause is None or (not against and all(c.action == "reinforced" for c in decision.changes)):
        return decision
    text = event.text or (f"{event.key}: (retracted)" if event.retract else perceived.parts[0].text)
    asked = Draft(state, perceived, context).compose(
        event.type,
        text,
        key=event.key,
        value=event.value,
        repeat_key=_repeat_key(perceived, concern, context),
    )
    return hold(state, context, cause, asked, against or _replaced(state, decision), event=event.given())


def decide_in_sight(state: State, perceived: Perceived, context: EventContext) -> Decision:
    """An agent may share with an audience that it is not in. It must not touch, or learn of, what others
    have shared there."""
    decision, event = decide(state, perceived, context), perceived.event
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
    return Decision("applied", draft.stored_changes(), turns[0], "turn")


def _repeat_key(perceived: Perceived, concern: Concern | None, context: EventContext) -> str | None:
    """Only for a write that is likely to be held. The least trusted sources are outranked again and again."""
    event = perceived.event
    if concern is None and (event.key is None or perceived.source not in ("tool", "inference")):
        return None
    return repeat_key_of(context.writer.agent, event.given())


def _concern_with_changed_key(
    decision: Decision, perceived: Perceived, context: EventContext
) -> Concern | None:
    """A turn can change a keyed fact too, in words that no pattern foresaw."""
    if perceived.event.key is not None:
        return None
    concerns = (
        concern_with_key(change.record.key, change.record.value, perceived.source, context.policy.guard)
        for change in decision.changes
        if change.record.key is not None and change.action in ("updated", "retracted")
    )
    return next(filter(None, concerns), None)


def _replaced(state: State, decision: Decision) -> list[Record]:
    ids = dict.fromkeys(change.record.id for change in decision.changes if change.action != "reinforced")
    return [record for id in ids if (record := state.by_id(id))]


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
