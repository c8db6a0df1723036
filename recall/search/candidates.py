"""One subject's memories for one recall: the rows in scope, and their records as Postgres decides them."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import numpy as np
from msgspec.structs import replace

from mnemolog.language.indexing import packed_terms
from mnemolog.perception.guard.verdicts import is_withheld
from mnemolog.recall.cache.columns import KIND, STATUS, field_hash, short_id
from mnemolog.recall.cache.subjects import CachedSubject
from mnemolog.recall.cache.table import Mask, Places, Table
from mnemolog.recall.query import Query
from mnemolog.recall.ranking.scores import best
from mnemolog.recall.search.filters import narrow
from mnemolog.schemas.record import FINDING, OVERVIEW, Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import search
from mnemolog.sinks.postgres.database import Database
from mnemolog.sinks.postgres.memories import record_at
from mnemolog.sinks.postgres.working_set import read_histories

# A question about the past looks this far back.
EARLIER_MEMORIES, EARLIER_VERSIONS = 500, 8
# The context's profile is chosen from this many of the latest facts, and as many findings.
PROFILE_MEMORIES = 2_000
# Whatever is asked, recall returns nothing that is quarantined or deleted.
_ONCE_TRUE = ("active", "superseded", "expired")
_ON_REQUEST = (*_ONCE_TRUE, "pending")


class Candidates:
    def __init__(
        self, database: Database, query: Query, subject: Subject, cached: CachedSubject, table: Table
    ) -> None:
        self.subject, self.cached, self.table = subject, cached, table
        self.stored = table  # with no earlier states in it
        self._database, self.query = database, query
        self._earlier: dict[tuple[int, int], Record] = {}  # by number and version
        past = query.include_superseded and not query.looks_back
        by_status = query.filter.names("status")
        self.statuses = _ON_REQUEST if by_status else ("active", "superseded") if past else ("active",)
        # What a memory's row in Postgres must be today. Looking back, it need only have been true once.
        self.stored_statuses = (*self.statuses, *_ONCE_TRUE) if query.looks_back else self.statuses
        self.alive_at: datetime | None = None if query.looks_back or by_status else query.now
        if query.looks_back:
            self._look_back()
        elif "superseded" in self.statuses:
            self._add_earlier_versions()

        rows = self.table
        seen = self.table.visible(query.audiences)
        if query.request.as_of is not None:
            as_of = query.request.as_of.timestamp()
            seen &= (rows["true_from"] <= as_of) & _among(rows, _ONCE_TRUE)
            seen &= (rows["status"] == STATUS["active"]) | (rows["true_until"] > as_of)
        else:
            seen &= _among(rows, self.statuses)
        if not by_status:
            seen &= rows["expires"] > query.moment.timestamp()
        if not query.filter.names("intent"):
            seen &= rows["intent"] != field_hash(subject, OVERVIEW)
        self._with_findings = seen
        seen = seen & (rows["intent"] != field_hash(subject, FINDING))
        self.live: Mask = seen
        if not query.include_working:
            seen = seen & (rows["kind"] != KIND["working"])
        passing, self.filter_is_decided = narrow(query.filter, self.table, subject, query.moment)
        self.visible: Mask = seen  # the rows that count as context: statistics and neighbours
        self.eligible: Mask = seen & passing  # those of them that may be returned

    def under(self, key: str) -> Mask:
        """The live rows under a key: one for each scope that the caller sees."""
        rows = self.table
        mask: Mask = self.live & (rows["key"] == field_hash(self.subject, key)) & _among(rows, ("active",))
        return mask

    def corrected(self) -> set[str]:
        """The ids of the memories that a live one surely corrects."""
        corrections = self.table["corrects"][self.table["is_correction"] & self.live]
        return {id.decode() for ids in corrections for id in ids}

    def read(self, places: Places) -> list[Record | None]:
        """The record of each of these live rows, or None if Postgres or the guard now withholds it."""
        query = self.query
        numbers, seqs, versions = (self.table[name][places].tolist() for name in ("number", "seq", "version"))
        cached = set() if self._earlier else {seq for seq in seqs if seq in self.cached.records}
        current = self._current(numbers, seqs, self.stored_statuses, self.alive_at)
        policy, verdicts = self.cached.verdicts
        if policy is not query.policy.guard:
            self.cached.verdicts = policy, verdicts = query.policy.guard, {}
        records = []
        for number, seq, version in zip(numbers, seqs, versions, strict=True):
            record = current.get(number)
            if record is not None and record.status in self.stored_statuses and self._is_alive(record):
                record = self._earlier.get((number, version)) or self._as_then(record)
            else:
                record = None
            if record is not None:
                known = verdicts if seq in cached else {}
                if (withheld := known.get(seq)) is None:
                    withheld = known[seq] = is_withheld(record, query.policy.guard)
                record = None if withheld else record
            records.append(record)
        return records

    def read_for_profile(self, ids: Iterable[str] | None = None) -> list[Record]:
        """The memories with these ids, or else the latest that may be entries, whatever their status."""
        table = self.table if self.query.looks_back else self.stored
        wanted = table["lasting"] if ids is None else np.isin(table["short_id"], list(map(short_id, ids)))
        wanted = wanted & (
            self._with_findings if self.query.looks_back else table.visible(self.query.audiences)
        )
        # Findings are many, and must not crowd the facts out.
        is_finding = table["quotes"] != 0
        places = np.concatenate(
            [best(table["number"], wanted & (is_finding == one), PROFILE_MEMORIES) for one in (False, True)]
        )
        if self.query.looks_back:
            return list(filter(None, self.read(places)))
        return list(
            self._current(
                table["number"][places].tolist(), table["seq"][places].tolist(), STATUS, None
            ).values()
        )

    def _current(
        self, numbers: list[int], seqs: list[int], statuses: Collection[str], alive_at: datetime | None
    ) -> dict[int, Record]:
        """A cached record is good as it is: Postgres has just confirmed the `seq` that it stands at."""
        current = {one[0].number: one[0] for one in map(self.cached.records.get, seqs) if one}
        if missing := set(numbers) - set(current):
            with self._database.connection() as connection:
                found = search.read_records(
                    connection, self.subject, missing, self.query.audiences, statuses, alive_at
                )
            current |= {record.number: record for record in found if record.status != "deleted"}
        return current

    def _is_alive(self, record: Record) -> bool:
        return self.alive_at is None or record.expires_at is None or record.expires_at > self.alive_at

    def _as_then(self, record: Record) -> Record | None:
        """Looking back, a row that stands for itself has one version. One just changed drops out."""
        request = self.query.request
        if not self.query.looks_back:
            return record
        then = record_at([Change("created", record)], request.as_of, request.known_at)
        return then if then is not None and then.status in self.statuses else None

    def _look_back(self) -> None:
        """Put each memory that has changed since in the state that it had."""
        request, rows = self.query.request, self.table
        changed = np.zeros(len(rows), bool) if request.as_of is None else rows["version"] > 1
        known = np.ones(len(rows), bool)
        if request.known_at is not None:
            changed |= rows["updated"] > request.known_at.timestamp()
            known = rows["created"] <= request.known_at.timestamp()
        histories: dict[str, list[Change]] = {}
        with self._database.connection() as connection:
            ids = self._ids(np.flatnonzero(changed & known & rows.visible(self.query.audiences)))
            for change in read_histories(connection, self.subject, ids) if ids else ():
                histories.setdefault(change.record.id, []).append(change)
        states = (record_at(history, request.as_of, request.known_at) for history in histories.values())
        self._overlay([record for record in states if record is not None], changed)

    def _add_earlier_versions(self) -> None:
        rows = self.table
        changed = np.flatnonzero((rows["version"] > 1) & rows.visible(self.query.audiences))
        ids = self._ids(changed[np.argsort(-rows["seq"][changed])[:EARLIER_MEMORIES]])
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
        rows = self.table
        own = np.isin(rows["number"], [record.number for record in records])
        seqs = dict(zip(rows["number"][own].tolist(), rows["seq"][own].tolist(), strict=True))
        self._earlier = {(record.number, sign * record.version): record for record in records}
        added = (
            (replace(record, version=version), seqs[number], packed_terms(self.subject, record))
            for (number, version), record in self._earlier.items()
        )
        self.table = self.table.changed(self.subject, added, dropped)

    def _ids(self, places: Places) -> list[str]:
        return [id.decode() for id in self.table["id"][places].tolist()]


def read_passing(own: Candidates, subjects: Sequence[Candidates], places: Places) -> list[Record | None]:
    """As `own.read`, less what the filter refuses, and less a tenant's default that every user overrides."""
    users = [other for other in subjects if other is not own] if own.subject.user_id is None else []

    def passes(record: Record) -> bool:
        overridden = record.key is not None and users and all(user.under(record.key).any() for user in users)
        return not overridden and own.query.filter.matches(record, own.query.moment)

    return [record if record and passes(record) else None for record in own.read(places)]


def _among(rows: Table, statuses: tuple[str, ...]) -> Mask:
    allowed = np.array([name in statuses for name in STATUS])
    mask: Mask = allowed.take(rows["status"])
    return mask
