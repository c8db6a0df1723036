"""Reads by id, key and page, in the form that callers see."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import islice, takewhile

import orjson
from msgspec.structs import replace

from mnemolog.language.terms import fold
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import InvalidRequest, NotFound
from mnemolog.schemas.filters import Filter, parse_filter
from mnemolog.schemas.memory import History, Memory, MemoryPage, Version
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.reads import Clocks, MemoriesQuery
from mnemolog.schemas.record import FINDING, OVERVIEW, Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import memories
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.working_set import read_histories
from mnemolog.sinks.stores import Stores


def _missing() -> NotFound:
    return NotFound("There is no such memory.")


def owner_of(stores: Stores, caller: Credential, id: str, *, deleted_too: bool = False) -> Subject:
    """A memory that the caller may not see is not found, like one that does not exist."""
    if re.fullmatch(r"[0-9a-f]{32}", id):
        with stores.database.connection() as connection:
            owners = memories.owners_of(connection, caller.tenant, id, caller.audiences, deleted_too)
        for owner in owners:
            if subject := stores.keyring.subjects.by_id(owner):
                return subject
    raise _missing()


def get_memory(stores: Stores, reader: Credential, id: str, clocks: Clocks) -> Memory:
    subject = owner_of(stores, reader, id)
    with stores.database.connection() as connection:
        record = memories.read_memory(connection, subject, id, reader.audiences)
        found = _at(connection, subject, [record], clocks) if record else []
    if not found:
        raise _missing()
    return found[0].public(subject.user_id, _moment(stores, reader, clocks))


def is_as_written(stores: Stores, reader: Credential, memory: Memory) -> bool:
    """A reinforcement, a supersession or an expiry changes a memory and leaves its version alone."""
    outcome = Outcome(id=None, status="applied", memory_id=memory.id, version=memory.version)
    if memory.status != "active":
        return False
    written = left_by(stores, owner_of(stores, reader, memory.id), outcome)
    return memory == written.model_copy(update={"redacted": None})


def left_by(stores: Stores, subject: Subject, outcome: Outcome) -> Memory:
    """The memory as this event left it, whatever has been written since."""
    with stores.database.connection() as connection:
        record = memories.read_version(connection, subject, outcome.memory_id or "", outcome.version or 0)
    if record is None:
        raise _missing()
    memory = record.public(subject.user_id, stores.policies.now(subject.tenant))
    return memory.model_copy(update={"redacted": outcome.redacted})


def get_history(stores: Stores, reader: Credential, id: str, first: int, limit: int) -> tuple[History, int]:
    """A page of versions, and the number of the memory's last."""
    subject, now = owner_of(stores, reader, id), stores.policies.now(reader.tenant)
    with stores.database.connection() as connection:
        current = memories.read_memory(connection, subject, id, reader.audiences)
        if current is None:
            raise _missing()
        end = min(first + limit, current.version + 1)
        changes = memories.scan_versions(connection, subject, id, first) if first < end else ()
        made = {
            each.record.version: each for each in takewhile(lambda one: one.record.version < end, changes)
        }
        standing = min(memories.standing_version(connection, subject, id), current.version)
        # After the history, so that the fence and a deletion are checked last.
        if memories.read_memory(connection, subject, id, reader.audiences) is None:
            raise _missing()
    versions = []
    for number in range(first, end):
        if change := made.get(number):
            action: str = change.action
            record = replace(
                change.record, status=current.status_at(now) if number == standing else "superseded"
            )
        else:
            action, record = "redacted", _redacted(current, number)
        versions.append(Version(**dict(record.public(subject.user_id, now)), action=action, rule=record.rule))
    return History(
        versions=versions, next_cursor=str(end) if end <= current.version else None
    ), current.version


def list_memories(stores: Stores, reader: Credential, query: MemoriesQuery) -> MemoryPage:
    if (query.user_id is None) == (query.visibility is None):
        raise InvalidRequest("user_id: give one, or visibility=tenant for the tenant's own memories")
    wanted, now = _filter(query.filters), _moment(stores, reader, query)
    any_status, any_intent = wanted.names("status"), wanted.names("intent")
    words = fold(query.search or "").split()

    def matches(record: Record) -> bool:
        if record.intent in (OVERVIEW, FINDING) and not any_intent:
            return False
        prefixed = query.key_prefix is None or (record.key or "").startswith(query.key_prefix)
        shown = prefixed and (any_status or record.status_at(now) == "active")
        return shown and wanted.matches(record, now) and (not words or _has_words(record, words))

    def scan(connection: Connection, subject: Subject, after: int) -> Iterator[Record]:
        keyed, newest_first = query.key_prefix is not None, query.order == "newest"
        for page in memories.scan_memories(
            connection,
            subject,
            reader.audiences,
            after=after,
            key=query.key,
            keyed=keyed,
            newest_first=newest_first,
            as_of=query.as_of,
            known_at=query.known_at,
        ):
            yield from filter(matches, _at(connection, subject, page, query))

    found: list[Record] = []
    total = 0
    if subject := stores.keyring.subjects.find(reader.tenant, query.user_id):
        with stores.database.connection() as connection:
            found = list(islice(scan(connection, subject, int(query.cursor or 0)), query.limit + 1))
            total = sum(1 for _ in scan(connection, subject, 0)) if query.count else 0
    return MemoryPage(
        memories=[record.public(query.user_id, now) for record in found[: query.limit]],
        next_cursor=str(found[query.limit - 1].number) if len(found) > query.limit else None,
        total=total if query.count else None,
    )


def _at(connection: Connection, subject: Subject, records: list[Record], clocks: Clocks) -> list[Record]:
    if clocks.as_of is None and clocks.known_at is None:
        return records
    histories: defaultdict[str, list[Change]] = defaultdict(list)
    changed = {record.id for record in records if record.version > 1 or record.updated_at > record.created_at}
    for change in read_histories(connection, subject, changed) if changed else ():
        histories[change.record.id].append(change)
    histories.update((one.id, [Change("created", one)]) for one in records if one.id not in changed)
    found = (memories.record_at(histories[record.id], clocks.as_of, clocks.known_at) for record in records)
    return [record for record in found if record]


def _has_words(record: Record, words: list[str]) -> bool:
    value = "" if record.value is None else orjson.dumps(record.value).decode()
    said = fold(f"{record.text}\n{record.key or ''}\n{value}")
    return all(word in said for word in words)


def _moment(stores: Stores, reader: Credential, clocks: Clocks) -> datetime:
    """When expiry is judged."""
    return clocks.as_of or clocks.known_at or stores.policies.now(reader.tenant)


def _filter(text: str | None) -> Filter:
    try:
        return parse_filter(None if text is None else orjson.loads(text))
    except orjson.JSONDecodeError:
        raise InvalidRequest('filters: is not JSON; write it as {"kind": "semantic"}') from None


def _redacted(current: Record, version: int) -> Record:
    """Stands in for a version whose source was deleted, so that the numbers have no gap."""
    return Record(
        id=current.id,
        number=current.number,
        version=version,
        status="superseded",
        kind=current.kind,
        text="",
        key=current.key,
        visibility=current.visibility,
        agent_id="",
        event_id="",
        time=current.created_at,
        created_at=current.created_at,
        updated_at=current.created_at,
    )
