"""A less trusted source leaves a more trusted memory as it is."""

from dataclasses import replace

from mnemolog.memory.state import Decision, State
from mnemolog.perception.guard.verdicts import Concern
from mnemolog.schemas.access import SYSTEM
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST, Source
from mnemolog.schemas.record import Change, Record

NOT_PERMITTED = "not_permitted"
OUTRANKED = Concern("pending", "trust.outranked", "it contradicts a memory from a more trusted source")


def outranking(state: State, decision: Decision, source: Source, context: EventContext) -> list[Record]:
    """The active memories from more trusted sources that the decision would replace or weaken."""
    found = {}
    for change in decision.changes:
        before = state.by_id(change.record.id)
        if (
            before is not None
            and TRUST[before.source] > TRUST[source]
            and before.status_at(context.now) == "active"
            and _weakens(before, change)
        ):
            found[before.id] = before
    return list(found.values())


def within_trust(state: State, decision: Decision, context: EventContext) -> Decision:
    """For any command: it goes ahead without the changes that its key is not trusted with."""
    writer = context.writer
    if writer.id == SYSTEM or writer.may("erase"):
        return decision
    spared = {record.id for record in outranking(state, decision, writer.trust, context)}
    if not spared:
        return decision
    reason = f"a memory comes from a source more trusted than this API key, which is {writer.trust}"
    if decision.redacts:  # a deletion is whole or not at all
        return Decision("rejected", rule=NOT_PERMITTED, reason=reason)
    kept = tuple(change for change in decision.changes if change.record.id not in spared)
    return replace(decision, status="applied" if kept else "ignored", changes=kept, reason=reason)


def _weakens(before: Record, change: Change) -> bool:
    """A late event only joins the history, and a reinforcement may only add."""
    after = change.record
    if change.action == "updated" and before.fact is not None and before.fact.predicate == "mentioned":
        return False  # that a thing was named is not contradicted by news of it
    if change.action not in ("reinforced", "amended"):
        return change.action != "backfilled"
    return (
        (after.status, after.text, after.value) != (before.status, before.text, before.value)
        or after.confidence < before.confidence
        or after.importance < before.importance
        or (
            after.expires_at is not None
            and (before.expires_at is None or after.expires_at < before.expires_at)
        )
    )
