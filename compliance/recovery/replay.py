"""Rebuilds the `memories` table from the log's changes, beside live traffic. No rule or model is run."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
import psycopg

from mnemolog.compliance.audit.verify import start_checks
from mnemolog.language.indexing import embedding_text, packed_terms
from mnemolog.schemas.integrity import Damage, Replay
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.chains import scan_places, scan_table, snapshot
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.log import copy_rows
from mnemolog.sinks.postgres.rows import ChangeRow, MemoryRow
from mnemolog.sinks.postgres.subjects import SubjectRow, lock_subjects, save_subjects
from mnemolog.sinks.stores import Stores

_encode = msgspec.msgpack.Encoder().encode


@dataclass(slots=True)
class _Difference:
    """One subject, as it stood at `subject_row`. Digests are by memory id."""

    subject: Subject
    subject_row: SubjectRow
    stored: dict[str, int]
    logged: dict[str, int] = field(default_factory=dict)
    rebuilt: list[MemoryRow] = field(default_factory=list)

    @property
    def ids(self) -> set[str]:
        return {row.id for row in self.rebuilt} | (self.stored.keys() - self.logged.keys())


def replay_subjects(stores: Stores, ids: Sequence[str], *, dry_run: bool = False) -> Replay:
    """An erased subject is skipped. One whose chain is damaged is reported, and left as it is."""
    last: defaultdict[str, dict[str, ChangeRow]] = defaultdict(dict)
    stored: defaultdict[str, dict[str, int]] = defaultdict(dict)
    # 1. Read one moment, with no lock.
    with snapshot(stores.database) as connection:
        checks = start_checks(connection, stores.keyring, ids)
        live = {id: check.subject for id, check in checks.items() if check.subject}
        for place in scan_places(connection, list(live)):
            checks[place.subject].add(place)
            last[place.subject].update((c.memory_id, c) for c in place.changes if c.action != "backfilled")
        for row in scan_table(connection, "memories", list(live)):
            stored[row[0]][row[1]] = _digest(row)
    report = Replay(subjects=len(checks))
    for id, subject in live.items():
        if damage := checks[id].damage():
            report.damage += damage
            continue
        # 2. Work out what differs. 3. Lock, and write that alone.
        difference = _compare(_Difference(subject, checks[id].head, stored[id]), last.pop(id, {}).values())
        page = Replay(
            events=checks[id].links.count,
            memories=len(difference.logged),
            differing=len(difference.ids),
            log_digest=_sum(difference.logged.values()),
            before_digest=_sum(difference.stored.values()),
        )
        if page.differing and not dry_run:
            page.damage = _repair(stores, difference)
        page.after_digest = _sum(difference.stored.values())
        report.add(page)
    return report


def _compare(difference: _Difference, changes: Iterable[ChangeRow]) -> _Difference:
    subject = difference.subject
    for change in changes:
        if change.sealed is not None:
            record = rows.open_record(subject, change.memory_id, change.version, change.sealed)
            terms, text = packed_terms(subject, record), embedding_text(record)
            row = rows.memory_row(subject, record, change.seq, change.sealed, terms, text)
            difference.logged[row.id] = digest = _digest(row)
            if difference.stored.get(row.id) != digest:
                difference.rebuilt.append(row)
    return difference


def _repair(stores: Stores, difference: _Difference) -> list[Damage]:
    """Brings `difference.stored` up to what is then read back."""
    id, tenant = difference.subject_row.id, difference.subject_row.tenant
    try:
        with stores.database.transaction() as connection:
            written = _write(connection, lock_subjects(connection, {id: tenant})[id], difference)
            found = connection.execute(queries("chains")["memories_by_id"], (id, written), binary=True)
            read_back = {row[1]: _digest(row) for row in found}
    except psycopg.errors.UniqueViolation:
        detail = "two memories in the log have one key or number: writes went on while the first was missing"
        return [Damage(kind="added", tenant=tenant, chain=id, detail=detail)]
    # What an event has changed since was written from the log, by ingest.
    overtaken = difference.ids.difference(written)
    for memory in difference.ids:
        difference.stored.pop(memory, None)
    difference.stored |= read_back | {m: difference.logged[m] for m in overtaken if m in difference.logged}
    return []


def _write(connection: Connection, subject_row: SubjectRow, difference: _Difference) -> list[str]:
    """Gives the ids that it wrote or removed."""
    if subject_row.fenced_at is not None:
        return []
    sql = queries("chains")
    ids = difference.ids
    if subject_row.log_position > difference.subject_row.log_position:
        newer = connection.execute(
            sql["changed_since"], (subject_row.id, difference.subject_row.log_position)
        )
        ids -= {memory for (memory,) in newer}
    # New seqs, so that every index and cache that follows the subject takes the rows in again.
    wanted = sorted((row for row in difference.rebuilt if row.id in ids), key=lambda row: row.seq)
    rebuilt = [row._replace(seq=seq) for seq, row in enumerate(wanted, subject_row.seq + 1)]
    subject_row.memory_seq = subject_row.seq = subject_row.seq + max(len(rebuilt), 1)
    subject_row.last_number = max([subject_row.last_number, *(row.number for row in rebuilt)])
    connection.execute(sql["drop_memories"], {"subject": subject_row.id, "ids": list(ids)})
    copy_rows(connection, "memories", rebuilt)
    connection.execute(sql["drop_stray_vectors"], {"subject": subject_row.id})
    save_subjects(connection, [subject_row])
    return list(ids)


def _digest(row: tuple[object, ...]) -> int:
    """Of every column but `seq`, which only orders the rows for their followers."""
    return int.from_bytes(hashlib.sha256(_encode(row[:3] + row[4:])).digest())


def _sum(digests: Iterable[int]) -> str:
    return f"{sum(digests) % 2**256:064x}"
