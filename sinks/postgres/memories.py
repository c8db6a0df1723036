"""Reads memories by id, by key and by page. The fence and the audience are part of each query.

`audiences` is the caller's (`Credential.audiences`); None reads everything.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from mnemolog.schemas.record import VERSION_ACTIONS, Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, queries

Audiences = Sequence[str] | None

_CHANGES_AT_ONCE = 128


def owners_of(
    connection: Connection, tenant: str, id: str, audiences: Audiences, deleted_too: bool
) -> list[str]:
    """The ids of the tenant's subjects that have this memory: one, or none."""
    parameters = {
        "id": id,
        "tenant": tenant,
        "deleted_too": deleted_too,
        "audiences": audiences and list(audiences),
    }
    return [subject for (subject,) in connection.execute(queries("memories")["owners"], parameters)]


def read_memory(connection: Connection, subject: Subject, id: str, audiences: Audiences) -> Record | None:
    return next(iter(_records(connection, "by_id", subject, audiences, id=id)), None)


def read_version(connection: Connection, subject: Subject, id: str, version: int) -> Record | None:
    """The memory as it was when it reached this version."""
    return next(iter(_records(connection, "left_by_event", subject, None, id=id, version=version)), None)


def scan_memories(
    connection: Connection,
    subject: Subject,
    audiences: Audiences,
    *,
    after: int = 0,
    key: str | None = None,
    keyed: bool = False,
    newest_first: bool = False,
    as_of: datetime | None = None,
    known_at: datetime | None = None,
    page: int = 200,
) -> Iterator[list[Record]]:
    """Pages of memories of any status, in order of creation or its reverse, from past the number `after`.

    The clocks only spare reading memories that `record_at` would not give.
    """
    query, hashed = ("page", None) if key is None else ("by_key", rows.key_hash(subject, key))
    query = "page_newest" if newest_first else query
    wanted = {"key": hashed, "keyed": keyed, "as_of": as_of, "known_at": known_at, "limit": page}
    while True:
        found = _records(connection, query, subject, audiences, after=after, **wanted)
        if found:
            yield found
        if len(found) < page:
            return
        after = found[-1].number


def scan_versions(connection: Connection, subject: Subject, id: str, first: int = 1) -> Iterator[Change]:
    """One change for each version from `first` on: the one that made it or, where that is redacted, the next.

    The fence and the audience are for the caller to check, afterwards.
    """
    times, has_earlier_times, done = set[datetime](), first == 1, first - 1
    for change in _scan_changes(connection, subject, id, first):
        record = change.record
        if record.version <= done:
            continue
        if change.action not in VERSION_ACTIONS:
            if not has_earlier_times:
                earlier = (each.record for each in scan_versions(connection, subject, id))
                times.update(each.time for each in takewhile(lambda one: one.version < first, earlier))
                has_earlier_times = True
            if record.time in times:  # it only carries an earlier value on, past a late event's version
                continue
            change = Change("created" if record.version == 1 else "updated", record, change.seq)
        done = record.version
        times.add(record.time)
        yield change


def standing_version(connection: Connection, subject: Subject, id: str) -> int:
    """The version whose value the memory has now. Those of late events may follow it."""
    row = connection.execute(queries("memories")["last_current_version"], (subject.id, id)).fetchone()
    later = scan_versions(connection, subject, id, row[0] if row else 1)
    return max((change.record.version for change in later if change.action != "backfilled"), default=0)


def _scan_changes(connection: Connection, subject: Subject, id: str, version: int) -> Iterator[Change]:
    parameters = {"subject": subject.id, "id": id, "version": version, "seq": 0, "limit": _CHANGES_AT_ONCE}
    while True:
        page = connection.execute(queries("memories")["changes_from"], parameters, binary=True).fetchall()
        for number, seq, action, sealed in page:
            yield Change(action, rows.open_record(subject, id, number, sealed), seq)
        if len(page) < _CHANGES_AT_ONCE:
            return
        parameters["seq"] = page[-1][1] + 1


def record_at(history: Sequence[Change], as_of: datetime | None, known_at: datetime | None) -> Record | None:
    """One memory as it was true at `as_of`, by what was known at `known_at`. None stands for now."""
    known = [change for change in history if known_at is None or change.record.updated_at <= known_at]
    if as_of is None:
        return next((change.record for change in reversed(known) if change.action != "backfilled"), None)
    # What a rollback undid was never true, for all that is known since.
    undone = {change.record.undone for change in known} - {None}
    known = [c for c in known if not any(span and span[0] <= c.record.version <= span[1] for span in undone)]
    begun = [change for change in known if (change.record.true_from or change.record.time) <= as_of]
    if not begun:
        return None
    record = max(begun, key=lambda change: (change.record.true_from or change.record.time, change.seq)).record
    if record.status in ("superseded", "expired") and (
        record.true_until is None or as_of < record.true_until
    ):
        return replace(record, status="active")
    return record


def _records(
    connection: Connection, query: str, subject: Subject, audiences: Audiences, **parameters: Any
) -> list[Record]:
    parameters |= {"subject": subject.id, "audiences": audiences and list(audiences)}
    found = connection.execute(queries("memories")[query], parameters, binary=True)
    return [rows.open_record(subject, *row) for row in found.fetchall()]
