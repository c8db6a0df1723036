"""Loads an export into an empty subject, in one transaction, with its ids, authors and times."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, cast, get_args

import msgspec
import orjson
import psycopg

from mnemolog.compliance.append import append
from mnemolog.memory.state import State
from mnemolog.schemas.access import Credential
from mnemolog.schemas.envelope import entry
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable
from mnemolog.schemas.event import fingerprint
from mnemolog.schemas.fields import parse
from mnemolog.schemas.outcome import Decided, Outcome
from mnemolog.schemas.portability import (
    EventLine,
    ExportedChange,
    Imported,
    ImportRequest,
    MoreLine,
    ReadLine,
)
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Action, Change, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import portability, rows
from mnemolog.sinks.postgres.acts import record_act
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.log import NewEntry, find_logged
from mnemolog.sinks.postgres.reads import Read, Seen, add_reads
from mnemolog.sinks.postgres.subjects import SubjectRow, lock_subjects
from mnemolog.sinks.stores import Stores

_ENTRIES_A_WRITE = 500
_NOT_WHOLE = "lines: not one user's whole history: an event, a key or a version is repeated or missing"
_STATUSES = get_args(Decided)

Line = EventLine | ReadLine


def import_part(stores: Stores, admin: Credential, request: ImportRequest) -> Imported:
    subjects, lines = stores.keyring.subjects, list(_parsed(request.lines, request.part))
    # Before a subject is made: an old export must not bring an erased person back.
    _require_later(lines, subjects.erased_at(admin.tenant, request.user_id))
    [subject] = subjects.ensure(admin.tenant, [request.user_id])
    _require_later(lines, subject.not_before)
    first, now = subject.hash("import", request.id), stores.policies.now(admin.tenant)
    try:
        with stores.database.transaction() as connection:
            row = lock_subjects(connection, {subject.id: subject.tenant})[subject.id]
            if row.fenced_at is not None:
                raise ServiceUnavailable("The user is being erased at this moment.")
            if find_logged(connection, [(subject.id, first)]):
                return Imported(status="repeated")
            if row.last_number:
                raise InvalidRequest("user_id: already has memories; an export goes only into an empty user")
            if not request.last:
                portability.stage_part(
                    connection, subject, request.id, request.part, orjson.dumps(request.lines)
                )
                return Imported(status="staged")
            loader = _Loader(connection, admin, subject, row, now)
            loader.begin(first)
            for part in range(request.part):
                staged = portability.take_part(connection, subject, request.id, part)
                if staged is None:
                    raise InvalidRequest(f"part: part {part} has not been sent; send the parts in order")
                loader.load(list(_parsed(orjson.loads(staged), part)))
            loader.load(lines)
            imported = loader.finish()
    except (psycopg.IntegrityError, psycopg.DataError):
        raise InvalidRequest(_NOT_WHOLE) from None
    record_act(
        stores.database,
        admin,
        "subject.import",
        subject=subject.id,
        export=request.id,
        events=imported.events,
    )
    return imported


@dataclass(frozen=True, slots=True)
class _Decided:
    """An entry that was decided where the export was made."""

    subject: Subject
    entry: NewEntry
    follows_origins = False

    @property
    def event_hash(self) -> bytes:
        return self.entry.event_hash

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update(change.record.id for change in self.entry.changes)

    def decide(self, state: State) -> NewEntry:
        return self.entry


class _Loader:
    def __init__(
        self, connection: Connection, admin: Credential, subject: Subject, row: SubjectRow, now: datetime
    ) -> None:
        self._connection = connection
        self._admin = admin
        self._subject = subject
        self._head = row
        self._now = now
        self._last: dict[str, ExportedChange] = {}
        self._waiting: list[Line] = []
        self._counts = Imported(status="imported")

    def begin(self, event_hash: bytes) -> None:
        """The log says who imported, and when. The export's entries keep their own agents and times."""
        self._append([self._own_entry(event_hash)])

    def load(self, part: Sequence[Line | MoreLine]) -> None:
        """All but its last line, which the next part may continue."""
        lines = self._waiting
        for line in part:
            if not isinstance(line, MoreLine):
                lines.append(line)
            elif not lines or lines[-1].type != line.type:
                raise InvalidRequest(f"continues: no `{line.type}` line comes just before this one")
            elif isinstance(last := lines[-1], EventLine):
                last.changes += line.changes
            else:
                last.versions += line.versions
        self._waiting = lines[-1:]
        self._load(lines[:-1])

    def _load(self, lines: Sequence[Line]) -> None:
        events = [line for line in lines if isinstance(line, EventLine)]
        for at in range(0, len(events), _ENTRIES_A_WRITE):
            page, seq = events[at : at + _ENTRIES_A_WRITE], self._head.seq
            fresh = {change.memory_id for line in page for change in line.changes} - self._last.keys()
            if portability.held_elsewhere(self._connection, self._subject, list(fresh)):
                raise InvalidRequest("user_id: another user of this tenant already has these memories")
            entries, emptied = list[NewEntry](), list[Change]()
            for line in page:
                entries.append(made := self._entry(line, seq))
                seq += len(made.changes)
                pairs = zip(made.changes, line.changes, strict=True)
                emptied += (change for change, exported in pairs if exported.record is None)
            if emptied:
                entries.append(self._own_entry(os.urandom(16), emptied))
            self._append(entries)
        reads = [
            Read(
                self._subject,
                line.id,
                line.time,
                self._author(line),
                Seen(line.request, line.versions),
                line.op,
            )
            for line in lines
            if isinstance(line, ReadLine)
        ]
        if reads:
            add_reads(self._connection, reads)
        self._counts.events += len(events)
        self._counts.reads += len(reads)

    def finish(self) -> Imported:
        self._load(self._waiting)
        if any(change.record is None for change in self._last.values()):
            raise InvalidRequest("lines: a memory's last change is missing; the export is not whole")
        portability.drop_parts(self._connection, self._subject.id)
        self._counts.memories = sum(change.action != "deleted" for change in self._last.values())
        return self._counts

    def _append(self, entries: Sequence[NewEntry]) -> None:
        writes = [_Decided(self._subject, each) for each in entries]
        if len(append(self._connection, {self._subject.id: self._head}, writes)) < len(writes):
            raise InvalidRequest(_NOT_WHOLE)

    def _entry(self, line: EventLine, last_seq: int) -> NewEntry:
        subject = self._subject
        changes = [
            Change(cast(Action, each.action), self._record(each, line), last_seq + ordinal)
            for ordinal, each in enumerate(line.changes, 1)
        ]
        # With the event's own id, so that a resend of it is as harmless here as it was there.
        event_hash = rows.event_hash(subject, line.id) if line.id else os.urandom(16)
        said, payload, body_hash = line.event or line.command, None, event_hash
        if said is not None:
            said = said | ({"user_id": subject.user_id} if line.event else {})
            body = orjson.dumps(said, option=orjson.OPT_SORT_KEYS)
            payload = entry(body, line.emitted_at or line.recorded_at, "event" if line.event else "command")
            body_hash = rows.body_hash(subject, fingerprint(body))
        session = (said or {}).get("session_id")
        return NewEntry(
            event_hash=event_hash,
            body_hash=body_hash,
            writer=self._author(line),
            op=line.op,
            recorded_at=line.recorded_at,
            payload=payload,
            session_id=session if isinstance(session, str) else None,
            outcome=line.outcome,
            changes=changes,
        )

    def _own_entry(self, event_hash: bytes, redacts: Sequence[Change] = ()) -> NewEntry:
        outcome: dict[str, Any] = {"status": "applied", "rule": "import", "reason": None, "memories": []}
        return NewEntry(
            event_hash, event_hash, self._admin, "import", self._now, None, None, outcome, (), redacts
        )

    def _record(self, change: ExportedChange, line: EventLine) -> Record:
        known = self._last.get(change.memory_id)
        # Numbers index arrays in recall, so they stay as dense as the rules make them.
        if change.number != known.number if known else change.number > 2 * len(self._last) + 1_000:
            raise InvalidRequest("changes.number: does not fit the changes before it")
        self._last[change.memory_id] = change
        record = _record_of(change, line.recorded_at)
        # A write that waits for review names its user, who may have another id here.
        if record.hold and isinstance(event := (record.hold.deferred or {}).get("event"), dict):
            event["user_id"] = self._subject.user_id
        return record

    def _author(self, line: Line) -> Credential:
        return self._admin.model_copy(update={"id": f"import:{self._admin.id}", "agent": line.agent_id})


def _record_of(change: ExportedChange, when: datetime) -> Record:
    """A change that a deletion emptied is written and emptied again, so that the versions have no gap."""
    times = {"time": when, "created_at": when, "updated_at": when}
    empty = {"status": "deleted", "text": "", "agent_id": "", "event_id": "", **times}
    identity = {"id": change.memory_id, "number": change.number, "version": change.version}
    try:
        record = msgspec.convert((empty if change.record is None else change.record) | identity, Record)
        moments = (*msgspec.structs.astuple(record), *msgspec.structs.astuple(record.time_anchor or record))
        if change.action not in get_args(Action):
            raise ValueError
        if any(isinstance(moment, datetime) and moment.tzinfo is None for moment in moments):
            raise ValueError
        if record.visibility == "tenant" or any(
            len(bytes.fromhex(id)) != 16 for id in (*record.origins, *record.links)
        ):
            raise ValueError
    except (msgspec.ValidationError, ValueError):
        # msgspec's own message may quote the text.
        raise InvalidRequest(f"changes.record: is not a valid record of memory {change.memory_id}") from None
    return record


def _parsed(lines: Sequence[dict[str, Any]], part: int) -> Iterator[Line | MoreLine]:
    for index, fields in enumerate(lines):
        try:
            line: Line | MoreLine
            if "continues" in fields:
                line = parse(MoreLine, fields)
            else:
                line = parse(ReadLine, fields) if fields.get("type") == "read" else parse(EventLine, fields)
            if isinstance(line, EventLine) and (
                "id" in line.outcome or parse(Outcome, line.outcome | {"id": None}).status not in _STATUSES
            ):
                raise InvalidRequest("outcome: is not that of a decided event")
            for change in () if isinstance(line, ReadLine) else line.changes:
                _record_of(change, datetime.now(UTC))
        except InvalidRequest as error:
            raise InvalidRequest(f"line {index + 1} of part {part}: {error}") from None
        yield line


def _require_later(lines: Sequence[Line | MoreLine], erased_at: datetime | None) -> None:
    dated = (line for line in lines if not isinstance(line, MoreLine))
    times = (line.recorded_at if isinstance(line, EventLine) else line.time for line in dated)
    if erased_at is not None and any(time < erased_at for time in times):
        raise InvalidRequest("user_id: was erased after this export's events, and an erasure is final")
