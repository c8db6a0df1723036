"""What one subject holds for one recall: the rows in scope, and their records as Postgres decides them."""

from datetime import datetime

import numpy as np
from msgspec.structs import replace

from mnemolog.language.indexing import packed_terms
from mnemolog.recall.columns import KIND, STATUS, field_hash
from mnemolog.recall.filters import narrow
from mnemolog.recall.indexes import Index
from mnemolog.recall.rows import Rows
from mnemolog.recall.run import Run
from mnemolog.recall.table import Mask, Table
from mnemolog.recall.view import Part
from mnemolog.schemas.record import OVERVIEW, Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import search
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.memories import record_at
from mnemolog.sinks.postgres.working_set import read_histories

# A question about the past looks this far back.
EARLIER_MEMORIES, EARLIER_VERSIONS = 500, 8
# Whatever is asked, recall returns nothing that is quarantined or deleted.
_ONCE_TRUE = ("active", "superseded", "expired")
_ON_REQUEST = (*_ONCE_TRUE, "pending")


class Holding:
    def __init__(
        self, database: Database, run: Run, subject: Subject, index: Index, table: Table, past: bool
    ) -> None:
        self.subject, self.index, self.table = subject, index, table
        self._database, self._run = database, run
        self._earlier: dict[tuple[int, int], Record] = {}  # by number and version
        by_status = run.filter.names("status")
        self.statuses = _ON_REQUEST if by_status else ("active", "superseded") if past else ("active",)
        # What a memory's row in Postgres must be today. Looking back, it need only have been true once.
        self.stored_statuses = (*self.statuses, *_ONCE_TRUE) if run.travels else self.statuses
        self.alive_at: datetime | None = None if run.travels or by_status else run.now
        if run.travels:
            self._travel()
        elif "superseded" in self.statuses:
            self._add_earlier_versions()

        rows = self.table.rows
        seen = self.table.visible(run.audiences)
        if run.request.as_of is not None:
            as_of = run.request.as_of.timestamp()
            seen &= (rows["true_from"] <= as_of) & _among(rows, _ONCE_TRUE)
            seen &= (rows["status"] == STATUS["active"]) | (rows["true_until"] > as_of)
        else:
            seen &= _among(rows, self.statuses)
        if not by_status:
            seen &= rows["expires"] > run.moment.timestamp()
        if not run.filter.names("intent"):
            seen &= rows["intent"] != field_hash(subject, OVERVIEW)
        self.live: Mask = seen
        if not run.include_working:
            seen = seen & (rows["kind"] != KIND["working"])
        passing, self.decided = narrow(run.filter, self.table, subject, run.moment)
        self.part = Part(subject, self.table, seen, seen & passing)

    def under(self, key: str) -> Mask:
        """The live rows under a key: one for each scope that the caller sees."""
        rows = self.table.rows
        mask: Mask = self.live & (rows["key"] == field_hash(self.subject, key)) & _among(rows, ("active",))
        return mask

    def read(self, rows: Rows) -> list[Record | None]:
        """The record of each of these live rows, or None if Postgres or the guard now withholds it.

        A record in this process is good as it is: Postgres has just confirmed the `seq` that it stands at.
        """
        run, numbers, seqs = self._run, rows["number"].tolist(), rows["seq"].tolist()
        kept = map(self.index.records.get, seqs)
        current = {one[0].number: one[0] for one in kept if one}
        cached = set() if self._earlier else set(current)
        if missing := set(numbers) - set(current):
            with self._database.connection() as connection:
                found = search.read_records(
                    connection, self.subject, missing, run.audiences, self.stored_statuses, self.alive_at
                )
            current |= {record.number: record for record in found}
        policy, verdicts = self.index.verdicts
        if policy is not run.guard:
            self.index.verdicts = policy, verdicts = run.guard, {}
        records = []
        for number, seq, version in zip(numbers, seqs, rows["version"].tolist(), strict=True):
            record = current.get(number)
            if record is not None and record.status in self.stored_statuses and self._is_alive(record):
                record = self._earlier.get((number, version)) or self._as_then(record)
            else:
                record = None
            if record is not None:
                known = verdicts if number in cached else {}
                if (withheld := known.get(seq)) is None:
                    withheld = known[seq] = run.withholds(record)
                record = None if withheld else record
            records.append(record)
        return records

    def _is_alive(self, record: Record) -> bool:
        return self.alive_at is None or record.expires_at is None or record.expires_at > self.alive_at

    def _as_then(self, record: Record) -> Record | None:
        """Looking back, a row that stands for itself has one version. One just changed drops out."""
        request = self._run.request
        if not self._run.travels:
            return record
        then = record_at([Change("created", record)], request.as_of, request.known_at)
        return then if then is not None and then.status in self.statuses else None

    def _travel(self) -> None:
        """Put each memory that has changed since in the state that it had."""
        request, rows = self._run.request, self.table.rows
        changed = np.zeros(len(rows), bool) if request.as_of is None else rows["version"] > 1
        known = np.ones(len(rows), bool)
        if request.known_at is not None:
            changed |= rows["updated"] > request.known_at.timestamp()
            known = rows["created"] <= request.known_at.timestamp()
        histories: dict[str, list[Change]] = {}
        with self._database.connection() as connection:
            ids = self._ids(rows.where(changed & known & self.table.visible(self._run.audiences)))
            for change in read_histories(connection, self.subject, ids) if ids else ():
                histories.setdefault(change.record.id, []).append(change)
        states = (record_at(history, request.as_of, request.known_at) for history in histories.values())
        self._overlay([record for record in states if record is not None], changed)

    def _add_earlier_versions(self) -> None:
        rows = self.table.rows
        changed = rows.where((rows["version"] > 1) & self.table.visible(self._run.audiences))
        ids = self._ids(changed.at(np.argsort(-changed["seq"])[:EARLIER_MEMORIES]))
        if not ids:
            return
        with self._database.connection() as connection:
            changes = search.read_last_versions(connection, self.subject, ids, EARLIER_VERSIONS)
        newest: dict[str, Record] = {}
        undone: dict[str, list[tuple[int, int]]] = {}  # by a rollback
        said, earlier = set(), []
        for change in changes:
            record = change.record
            spans = undone.setdefault(record.id, [])
            was_undone = any(first <= record.version <= last for first, last in spans)
            spans += [record.undone] if record.undone else []
            if was_undone:
                continue
            is_current = change.action != "backfilled" and newest.setdefault(record.id, record) is record
            if not is_current and record.status in _ONCE_TRUE and (record.id, record.text) not in said:
                earlier.append(replace(record, status="superseded"))
            said.add((record.id, record.text))
        # A backfill raises the current row's version too, so these go by the negative of theirs.
        self._overlay(earlier, None, sign=-1)

    def _overlay(self, records: list[Record], dropped: Mask | None, sign: int = 1) -> None:
        """An earlier state has no vector of its own, and borrows the current one by its seq."""
        if not records and (dropped is None or not dropped.any()):
            return
        rows = self.table.rows
        rows = rows.where(np.isin(rows["number"], [record.number for record in records]))
        seqs = dict(zip(rows["number"].tolist(), rows["seq"].tolist(), strict=True))
        self._earlier = {(record.number, sign * record.version): record for record in records}
        added = (
            (replace(record, version=version), seqs[number], packed_terms(self.subject, record))
            for (number, version), record in self._earlier.items()
        )
        self.table = self.table.changed(self.subject, added, dropped)

    @staticmethod
    def _ids(rows: Rows) -> list[str]:
        return [id.decode() for id in rows["id"].tolist()]


def _among(rows: Rows, statuses: tuple[str, ...]) -> Mask:
    allowed = np.array([name in statuses for name in STATUS])
    mask: Mask = allowed.take(rows["status"])
    return mask
