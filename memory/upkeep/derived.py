"""Memories that are derived from others. They name their sources, and have the audience of those."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from mnemolog.memory.lifetimes import with_expiry, writers_ttl
from mnemolog.memory.state import Decision, State
from mnemolog.schemas.access import audience_of
from mnemolog.schemas.event import RULE_KEY_PREFIX, fingerprint
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import Kind
from mnemolog.schemas.record import DIGEST, OVERVIEW, SUMMARY, Change, Record

# Each sort of derived memory has one of these as its `repeat_key`, by which the store finds them all.
DISTILLED, NOTICE, PATTERN = "~distilled", "~notice", "~pattern"
SORTS = (OVERVIEW, DIGEST, SUMMARY, DISTILLED, NOTICE, PATTERN)

# Refused commands leave no payload in the log, where no deletion would find it.
SOURCES_GONE = Decision("rejected", rule="derived.sources_gone", reason="its sources are gone or changed")
NOTHING_NEW = Decision("rejected", rule="derived.known", reason="it is known already")

Audience = tuple[str, ...]


def audience(record: Record) -> Audience:
    """Finer than the scope: a shared memory is also seen by its own writer."""
    return (record.visibility, *sorted(audience_of(record.visibility, record.agent_id, record.shared_with)))


def is_derived(record: Record) -> bool:
    return record.repeat_key in SORTS


def derived_key(sort: str, source: Record, *parts: str) -> str:
    """Two writers may share a scope and not an audience, so their derived memories get different keys."""
    writer = [source.agent_id] if source.visibility == "shared" else []
    return RULE_KEY_PREFIX + "/".join((sort.removeprefix(RULE_KEY_PREFIX), *parts, *writer))


def digest_of(*parts: object) -> str:
    return fingerprint(repr(parts).encode())


def live_sources(state: State, ids: Iterable[str], now: datetime) -> list[Record] | None:
    """None unless all are active, and have one audience."""
    found = [state.by_id(id) for id in ids]
    live = [record for record in found if record and record.status_at(now) == "active"]
    return live if len(live) == len(found) and len(set(map(audience, live))) == 1 else None


def derive(
    sources: Sequence[Record], state: State, context: EventContext, event_id: str, kind: Kind, **fields: Any
) -> Record:
    """A new memory. It lives no longer than a lifetime that a writer gave to one of its sources."""
    last, now = max(sources, key=lambda source: (source.time, source.number)), context.now
    sessions = {source.session_id for source in sources}
    shared = {
        name: value
        for name, value in last.metadata.items()
        if all(name in source.metadata and source.metadata[name] == value for source in sources)
    }
    record = Record(
        id=context.memory_id(0),
        number=state.last_number + 1,
        version=1,
        kind=kind,
        text="",
        metadata=shared,
        visibility=last.visibility,
        shared_with=last.shared_with,
        agent_id=last.agent_id,
        session_id=last.session_id if len(sessions) == 1 else None,
        event_id=event_id,
        sources=tuple(dict.fromkeys(source.event_id for source in sources)),
        origins=tuple(source.id for source in sources),
        source="inference",
        inferred=True,
        time=last.time,
        created_at=now,
        updated_at=now,
        renewed_at=now,
        ttl=min(filter(None, map(writers_ttl, sources)), default=None),
        valid_until=min((s.valid_until for s in sources if s.valid_until), default=None),
    )
    return with_expiry(replace(record, **fields), context.policy)


def next_version(current: Record | None, record: Record) -> Change:
    if current is None:
        return Change("created", record)
    identity = {"id": current.id, "number": current.number, "created_at": current.created_at}
    return Change("updated", replace(record, version=current.version + 1, **identity))


def dropped(records: Sequence[Record], state: State, now: datetime, rule: str) -> Decision:
    """Deletes these alone, with their histories, which `state` must hold."""
    changes = tuple(Change("deleted", tombstone(record, now)) for record in records)
    redacts = tuple(past for record in records for past in state.history(record.id))
    return Decision("applied" if changes else "ignored", changes, None, rule, redacts=redacts)


def tombstone(record: Record, now: datetime) -> Record:
    """What stands in a deleted memory's place, so that whoever follows the subject learns of it."""
    return Record(
        id=record.id,
        number=record.number,
        version=record.version,
        status="deleted",
        text="",
        agent_id=record.agent_id,
        event_id="",
        time=now,
        created_at=now,
        updated_at=now,
    )
