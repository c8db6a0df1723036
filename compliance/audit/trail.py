"""Answers who read or changed what, and when: reads, changes and operators' acts, merged by time."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from mnemolog.schemas.audit import AuditedVersion, AuditEntry, AuditPage, AuditQuery
from mnemolog.schemas.errors import NotFound
from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.memories import owners_of
from mnemolog.sinks.postgres.reads import open_seen
from mnemolog.sinks.stores import Stores

_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST = datetime(9999, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# Which memories a read returned is sealed, so a search by memory opens this many reads for a page.
_SEARCHED = 5_000

Row = tuple[Any, ...]  # time, tie, subject, credential, agent, op, and then what its kind has


def read_trail(stores: Stores, tenant: str, query: AuditQuery) -> tuple[AuditPage, str | None]:
    """Also gives the subject that the query was narrowed to, if any."""
    subject = None
    if query.user_id is not None:
        if not (user := stores.keyring.subjects.find(tenant, query.user_id)):
            return AuditPage(entries=[]), None
        subject = user.id
    with stores.database.connection() as connection:
        if query.memory_id is not None:
            owners = owners_of(connection, tenant, query.memory_id, None, True)
            if not owners or subject not in (None, *owners):
                raise NotFound("There is no such memory.")
            subject = owners[0]
        limit = query.limit if query.memory_id is None else _SEARCHED
        found = _fetch(connection, tenant, subject, query, limit + 1)
        subjects = {id: stores.keyring.subjects.by_id(id) for id in {row[2] for row in found} if id}
        entries: list[AuditEntry] = []
        taken = 0
        while taken < min(len(found), limit) and len(entries) < query.limit:
            row, taken = found[taken], taken + 1
            if (entry := _entry(row, subjects.get(row[2]), query.memory_id is not None)) and _concerns(
                entry, query.memory_id
            ):
                entries.append(entry)
        _add_content(connection, entries, subjects, stores.keyring.subjects.find(tenant, None))
    last = found[taken - 1] if taken < len(found) else None
    cursor = f"{(last[0] - _EPOCH) // _MICROSECOND}-{last[1]}" if last else None
    return AuditPage(entries=entries, next_cursor=cursor), subject


def _fetch(
    connection: Connection, tenant: str, subject: str | None, query: AuditQuery, limit: int
) -> list[Row]:
    time, tie = query.until or _LAST, ""
    if query.cursor is not None:
        count, _, tie = query.cursor.partition("-")
        time = _EPOCH + int(count) * _MICROSECOND
    parameters = {"tenant": tenant, "subject": subject, "agent": query.agent, "memory": query.memory_id}
    bounds = {"since": query.since or _EPOCH, "time": time, "tie": tie, "op": query.op, "limit": limit}
    scope = "tenant" if subject is None else "subject"
    sources = {"read": f"reads_of_{scope}", "change": f"changes_of_{scope}", "act": "acts"}
    found = [
        row
        for kind, name in sources.items()
        if query.kind in (None, kind)
        for row in connection.execute(queries("trail")[name], parameters | bounds, binary=True)
    ]
    return sorted(found, key=lambda row: row[:2], reverse=True)


def _entry(row: Row, subject: Subject | None, by_memory: bool) -> AuditEntry | None:
    time, tie, subject_id, credential, agent, op, *rest = row
    kind = {"r": "read", "c": "change", "a": "act"}[tie[0]]
    entry = AuditEntry(kind=kind, time=time, agent=agent, credential=credential, op=op, subject=subject_id)
    entry.user_id = subject.user_id if subject else None
    try:
        if kind == "act":
            entry.position, entry.details = rest[0], orjson.loads(rest[1])
        elif kind == "change":
            entry.position, entry.status, sealed = rest
            outcome = orjson.loads(subject.open(sealed, f"outcome/{entry.position}")) if subject else {}
            entry.details = {name: outcome[name] for name in ("rule", "reason") if outcome.get(name)}
            entry.memories = [AuditedVersion(**each) for each in outcome.get("memories", ())]
        elif subject is None:
            return None
        else:
            entry.id, seen = rest[0], open_seen(subject, *rest)
            entry.details = seen.request
            if seen.in_users_row and not by_memory:
                return None
            entry.memories = [AuditedVersion(id=id, version=version) for id, version in seen.versions]
            entry.memories += [
                AuditedVersion(id=id, version=version, only_in_context=True) for id, version in seen.context
            ]
            entry.memories += [
                AuditedVersion(id=id, version=version, is_default=True) for id, version in seen.tenants
            ]
            if seen.left_out is not None:
                for each in entry.memories:
                    each.in_context = (each.id, each.version) not in seen.left_out
    except (BrokenSeal, orjson.JSONDecodeError):
        entry.details = {"damaged": "This entry does not open. Run `mnemolog verify`."}
    return entry


def _concerns(entry: AuditEntry, memory_id: str | None) -> bool:
    """Leaves in the entry only that memory's versions."""
    if memory_id is None:
        return True
    entry.memories = [each for each in entry.memories if each.id == memory_id]
    return bool(entry.memories) or entry.kind != "read"


def _add_content(
    connection: Connection,
    entries: list[AuditEntry],
    known: dict[str, Subject | None],
    tenants: Subject | None,
) -> None:
    """Texts and events' ids are looked up in the log, so whatever has been deleted since stays out."""
    by_subject: defaultdict[Subject, list[AuditEntry]] = defaultdict(list)
    for entry in entries:
        if subject := known.get(entry.subject or ""):
            by_subject[subject].append(entry)
    sql = queries("trail")
    if tenants is not None and any(each.is_default for entry in entries for each in entry.memories):
        by_subject.setdefault(tenants, [])
    for subject, own in by_subject.items():
        changes = {entry.position: entry for entry in own if entry.kind == "change"}
        for position, sealed in connection.execute(sql["payloads"], (subject.id, list(changes)), binary=True):
            with suppress(BrokenSeal):
                payload = orjson.loads(subject.open(sealed, f"payload/{position}"))
                changes[position].id = (payload.get("event") or payload.get("command") or {}).get("id")
        wanted: defaultdict[tuple[str, int, bool], list[AuditedVersion]] = defaultdict(list)
        for entry in entries if subject == tenants else own:
            for each in entry.memories:
                if subject != (tenants if each.is_default else known.get(entry.subject or "")):
                    continue
                late = each.action == "backfilled" or entry.op == "history"
                wanted[each.id, each.version, late].append(each)
        columns = {name: [key[at] for key in wanted] for at, name in enumerate(("ids", "versions", "late"))}
        found = connection.execute(sql["versions"], {"subject": subject.id, **columns}, binary=True)
        for id, version, late, sealed in found:
            with suppress(BrokenSeal):
                record = rows.open_record(subject, id, version, sealed)
                for each in wanted[id, version, late] if record.status != "deleted" else ():
                    each.text, each.value, each.metadata = record.text, record.value, record.metadata
