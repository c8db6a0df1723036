"""A less trusted source leaves a more trusted memory as it is."""

import re
from dataclasses import replace

from mnemolog.memory.state import Decision, State
from mnemolog.perception.guard.verdicts import Concern
from mnemolog.perception.perceived import Perceived
from mnemolog.perception.rules.entities import MENTIONED, STATUS
from mnemolog.schemas.access import SYSTEM, Credential, audience_of
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST, Source
from mnemolog.schemas.record import Change, Record

NOT_PERMITTED = "not_permitted"
OUTRANKED = Concern("pending", "trust.outranked", "it contradicts a memory from a more trusted source")
# As in `order/5821/status`. A person with an id is no thing.
_STATUS_KEY = re.compile(
    r"(?!(?:user|person|customer|patient|member|employee)s?/)[^/]+/(?=[^/]*\d)[^/]+/status"
)


def may_see(writer: Credential, record: Record) -> bool:
    audience = audience_of(record.visibility, record.agent_id, record.shared_with)
    return writer.id == SYSTEM or not set(audience).isdisjoint(writer.audiences)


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


def outranking_event(
    state: State, decision: Decision, perceived: Perceived, context: EventContext
) -> list[Record]:
    """As `outranking`. But on the state of a thing, such as an order, a tool knows better than a user."""
    against = outranking(state, decision, perceived.source, context)
    if perceived.source != "tool" or not against:
        return against
    claimed = {claim.key for part in perceived.parts for claim in part.claims if claim.id is not None}
    updated = {change.record.id for change in decision.changes if change.action == "updated"}
    outdated = [
        record
        for record in against
        if record.source == "user" and record.id in updated
        if record.key in claimed or _is_state_of_a_thing(record)
    ]
    # With each go the user's turns that stated it.
    yielding = {id for record in outdated for id in (record.id, *record.origins)}
    return [record for record in against if record.id not in yielding or record.source != "user"]


def _is_state_of_a_thing(record: Record) -> bool:
    if record.fact is not None:
        of_an_id = any(map(str.isdigit, record.fact.subject)) and record.speaker is None
        return record.fact.predicate == STATUS or (record.readings is not None and of_an_id)
    return _STATUS_KEY.fullmatch(record.key or "") is not None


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
    if change.action == "updated" and before.fact is not None and before.fact.predicate == MENTIONED:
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
