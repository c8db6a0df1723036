"""Events that name their key: compare-and-swap, late events, retraction and readings."""

from typing import Any

import orjson
from msgspec.structs import replace

from mnemolog.memory.draft import Draft, advance, backfill, is_late, retract
from mnemolog.memory.readings import is_number, spike_rule, with_reading
from mnemolog.memory.state import Decision
from mnemolog.memory.talk.facts import retire_origins
from mnemolog.schemas.fields import EventType
from mnemolog.schemas.record import Record


def decide_keyed(draft: Draft, key: str) -> Decision:
    event = draft.event
    current = draft.by_key(key)
    if event.expected_version is not None and not _swap_wins(draft, current, event.expected_version):
        found = f"the current version is {current.version}" if current else "the key does not exist"
        reason = f"expected version {event.expected_version}, but {found}"
        return Decision("conflict", (), current, "key.conflict", reason)
    if not event.retract:
        record, rule = _put(draft, key, current)
    elif current is None or current.status == "superseded":
        return Decision("ignored", (), current, "key.absent", "the key has no value to retract")
    else:
        rule = "key.retracted"
        record = retract(draft, current, rule, forced=event.expected_version is not None)
        if record.status == "superseded":
            retire_origins(draft, current)
        else:
            rule = "key.late"
    record = draft.mark_corrected(record)
    return Decision("applied", tuple(draft.changes), record, rule)


def _swap_wins(draft: Draft, current: Record | None, expected: int) -> bool:
    """A retracted or expired key counts as absent, and its versions go on from where they were."""
    if current is None:
        return expected == 0
    gone = current.status_at(draft.now) in ("superseded", "expired")
    return expected == current.version or (expected == 0 and gone)


def _put(draft: Draft, key: str, current: Record | None) -> tuple[Record, str]:
    event, part = draft.event, draft.perceived.parts[0]
    swapped = event.expected_version is not None
    live = current is not None and draft.is_live(current)
    late = current is not None and not swapped and is_late(draft, current)
    past = current.readings if current else None
    spike = readings = None
    if is_number(event.value) and not swapped:
        spike = spike_rule(key, event.value, None if late else past, draft.policy)
        readings = with_reading(past, event.value, draft.perceived.time, late=late)

    rule = "key.late" if late else "key.changed" if live else "key.created"
    record = draft.compose(
        _type_of(draft, current if live else None, reading=readings is not None),
        part.text,
        lasting=True,
        key=key,
        value=event.value,
        rule=rule,
        readings=None if late else readings,
        entities=part.entities,
        intent=part.intent,
        urgency=part.urgency,
        time_anchor=part.time_anchor,
    )
    if current is None:
        record = draft.create(record)
    elif late:
        record = backfill(draft, replace(current, readings=readings or past), record)
    elif live and not swapped and _says_the_same(draft, current, record):
        record, rule = draft.reinforce(current, record, readings=readings), "key.repeated"
    else:
        record = advance(draft, current, record)
        if current.value != record.value:
            retire_origins(draft, current)
    if spike is not None:
        # A memory of its own, so that the next reading does not replace it.
        fields: dict[str, Any] = {
            "entities": part.entities,
            "intent": part.intent,
            "urgency": max(part.urgency, 4),
        }
        draft.create(draft.compose("value_spike", part.text, rule=spike, origins=(record.id,), **fields))
    return record, spike or rule


def _type_of(draft: Draft, current: Record | None, *, reading: bool) -> EventType:
    if draft.event.type != "message":
        return draft.event.type
    return "message" if current is None or reading else "state_change"


def _says_the_same(draft: Draft, current: Record, record: Record) -> bool:
    """As JSON, so that true is not 1. New metadata, kind or end date makes a version, and is not lost."""

    def said(one: Record) -> bytes:
        fields = (one.text, one.value, one.metadata, one.valid_until)
        return orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)

    return draft.event.kind in (None, current.kind) and said(current) == said(record)
