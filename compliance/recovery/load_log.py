"""Appends the published log to whatever Postgres has, and finds the gaps in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import msgspec
from psycopg.sql import SQL, Identifier

from mnemolog.compliance.recovery.positions import Stretch, read_stretch
from mnemolog.compliance.recovery.republish import announced, published_tables, table_query
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.dump import set_triggers
from mnemolog.sinks.postgres.log import LogEntry, TableRow, copy_contents, copy_rows, encode, read_published
from mnemolog.sinks.postgres.subjects import SubjectRow, lock_subjects, read_subjects, save_subjects
from mnemolog.sinks.postgres.working_set import mark_untraced
from mnemolog.sinks.stores import Stores

_BATCH = 2_000
_decode = msgspec.msgpack.Decoder(LogEntry).decode


@dataclass(slots=True)
class Loading:
    stores: Stores
    progress: Callable[[str], None]
    entries: int = 0
    gaps: list[str] = field(default_factory=list)
    _waiting: list[LogEntry] = field(default_factory=list)
    _broken: set[str] = field(default_factory=set)

    def run(self, connection: Connection) -> None:
        """Inside the caller's transaction, which is rolled back if the gaps are refused."""
        log, changes = read_stretch(self.stores, "log"), read_stretch(self.stores, "changes")
        connection.execute(queries("recovery")["stage"], prepare=False)
        self._apply_rows(connection, self._stage(connection, log))
        # After the reading, since retention may have been at work during it.
        for partition, start in self.stores.kafka.starts(log.topic).items():
            if start > (needed := log.marked.get(partition, 0)):
                self.gaps.append(
                    f"{log.topic}/{partition} starts at {start}; Postgres needs it from {needed}"
                )
        chains = groupby(self._staged(connection), lambda each: (each[1].row.subject, each[1].tenant))
        for (id, tenant), staged in chains:
            subject_row = lock_subjects(connection, {id: tenant})[id]
            self._extend(connection, subject_row, staged)
            save_subjects(connection, [subject_row])
        self._flush(connection)
        self._compare_lengths(connection, changes)

    def _stage(self, connection: Connection, log: Stretch) -> list[TableRow]:
        rows = []
        with connection.cursor().copy("COPY staged FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["uuid", "int8", "int8", "bytea"])
            for arrival, found in enumerate(read_published(each.value for each in log.records(self.stores))):
                if isinstance(found, TableRow):
                    rows.append(found)
                else:
                    copy.write_row((found.row.subject, found.row.position, arrival, encode(found)))
                if arrival and arrival % 50_000 == 0:
                    self.progress(f"Read {arrival:,} entries from Kafka.")
        return rows

    def _staged(self, connection: Connection) -> Iterator[tuple[int, LogEntry]]:
        with connection.cursor("staged", binary=True) as cursor:
            cursor.execute(queries("recovery")["staged"])
            while page := cursor.fetchmany(_BATCH):
                yield from ((arrival, _decode(entry)) for _, arrival, entry in page)

    def _extend(
        self, connection: Connection, subject_row: SubjectRow, staged: Iterator[tuple[int, LogEntry]]
    ) -> None:
        """An erased subject gets its chain, which a checkpoint may name, and none of its content."""
        erased = subject_row.fenced_at is not None or self.stores.keyring.subjects.is_erased(subject_row.id)
        last_arrival = -1
        for arrival, entry in staged:
            row = entry.row
            if row.position > subject_row.log_position:
                if (
                    row.position > subject_row.log_position + 1
                    or row.link(subject_row.chain_head) != row.hash
                ):
                    # One that is older than the chain's end is of a branch that an earlier recovery left.
                    if arrival > last_arrival and not erased:
                        self._gap(
                            subject_row.id,
                            subject_row.log_position,
                            row.position,
                            row.position > subject_row.log_position + 1,
                        )
                    return
                subject_row.log_position, subject_row.chain_head = row.position, row.hash
                subject_row.memory_seq = subject_row.seq = max(
                    [subject_row.seq, *(change.seq for change in entry.changes)]
                )
                self._waiting.append(LogEntry(entry.tenant, row, None, []) if erased else entry)
                if len(self._waiting) >= _BATCH:
                    self._flush(connection)
            last_arrival = arrival

    def _gap(self, id: str, last: int, next_: int, missing: bool) -> None:
        self._broken.add(id)
        fault = f"lacks entries {last + 1} to {next_ - 1}" if missing else f"does not link at entry {next_}"
        self.gaps.append(f"the chain of subject {id} {fault}")

    def _flush(self, connection: Connection) -> None:
        entries, self._waiting, sql = self._waiting, [], queries("recovery")
        copy_rows(connection, "log", [entry.row for entry in entries])
        copy_contents(connection, entries)
        mark_untraced(connection, {entry.row.subject for entry in entries if entry.changes})
        # Kafka still has what a deletion took out of Postgres. It goes again, in this same transaction.
        for row in (entry.row for entry in entries):
            if row.redacted_changes:
                connection.execute(sql["redact_changes"], (row.subject, row.redacted_changes))
            if row.redacted_payloads:
                connection.execute(sql["redact_payloads"], (row.subject, row.redacted_payloads))
        self.entries += len(entries)

    def _compare_lengths(self, connection: Connection, changes: Stretch) -> None:
        """A chain that lacks its end links well. The change stream says how long each was."""
        found = filter(None, map(announced, changes.records(self.stores)))
        lengths = {each.subject: each.log_position for each in found}
        subject_rows = read_subjects(connection, lengths)
        for id, length in lengths.items():
            stored = subject_rows[id].log_position if id in subject_rows else 0
            if stored < length and id not in self._broken and not self.stores.keyring.subjects.is_erased(id):
                self._gap(id, stored, length + 1, True)

    def _apply_rows(self, connection: Connection, rows: list[TableRow]) -> None:
        keys = published_tables(connection)
        for name in keys:
            set_triggers(connection, name, enabled=False)
        for each in rows:
            is_own_mark = each.table == "marks" and msgspec.json.decode(each.row)["name"] != "events"
            if each.table in keys and not is_own_mark:
                table, key = Identifier(each.table), SQL(", ").join(map(Identifier, keys[each.table]))
                connection.execute(table_query("drop_row", table=table, key=key), (each.row,))
                if not each.deleted:
                    connection.execute(table_query("add_row", table=table), (each.row,))
        for name in keys:
            set_triggers(connection, name, enabled=True)
