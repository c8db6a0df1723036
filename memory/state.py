"""What a decision may look at, and what it gives back."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING

from mnemolog.schemas.outcome import Decided
from mnemolog.schemas.read_set import LATEST_RECORDS, RECENT_RECORDS
from mnemolog.schemas.record import Change, Record

if TYPE_CHECKING:
    from mnemolog.perception.rules.values import Said

_RECENCY = attrgetter("updated_at", "number")


@dataclass(frozen=True, slots=True)
class Decision:
    status: Decided
    changes: tuple[Change, ...] = ()
    main: Record | None = None  # the memory that the outcome names
    rule: str | None = None
    reason: str | None = None  # never holds a user's text
    redacts: tuple[Change, ...] = ()  # earlier changes whose content a deletion removes from the log


class State:
    """The part of one subject's memories that a batch needs. `evolve` keeps it current."""

    def __init__(
        self, records: Iterable[Record] = (), last_number: int = 0, history: Iterable[Change] = ()
    ) -> None:
        self.last_number = last_number  # a new memory takes the next one
        # What was read in each text, by language. It lasts no longer than the records that it is read from.
        self.said: dict[tuple[str, str], Said] = {}
        self._records: dict[str, Record] = {}
        self._numbers: dict[int, str] = {}
        self._keys: dict[tuple[str, str], str] = {}
        self._repeats: dict[tuple[str, str], str] = {}
        # Without the deleted ones, and in order of `_RECENCY`.
        self._sessions: defaultdict[str | None, list[Record]] = defaultdict(list)
        self._scopes: dict[str, str] = {}
        self._history: defaultdict[str, list[Change]] = defaultdict(list)
        for record in sorted(records, key=_RECENCY):
            self._put(record)
        for change in history:
            self._history[change.record.id].append(change)

    def by_id(self, id: str) -> Record | None:
        record = self._records.get(id)
        return None if record is None or record.status == "deleted" else record

    def by_key(self, scope: str, key: str) -> Record | None:
        """The memory under this key, whatever its status. A deleted memory has given up its key."""
        record = self.by_id(self._keys.get((scope, key), ""))
        return record if record is not None and record.key == key else None

    def by_repeat_key(self, scope: str, repeat_key: str) -> Record | None:
        """The newest memory with this repeat key, whatever its status."""
        record = self.by_id(self._repeats.get((scope, repeat_key), ""))
        return record if record is not None and record.repeat_key == repeat_key else None

    def recent(self, scope: str, session_id: str | None) -> list[Record]:
        """The session's latest memories within the scope, newest first."""
        records = self._sessions[session_id][: -RECENT_RECORDS - 1 : -1]
        return [record for record in records if self._scopes[record.id] == scope]

    def latest(self, scope: str) -> list[Record]:
        """The subject's last memories within the scope, in no order."""
        numbers = range(self.last_number - LATEST_RECORDS + 1, self.last_number + 1)
        found = [
            self._records[id] for id in map(self._numbers.get, numbers) if id and self._scopes[id] == scope
        ]
        return [record for record in found if record.status != "deleted"]

    def records(self) -> list[Record]:
        """All that are loaded, oldest first."""
        return sorted(
            (one for one in self._records.values() if one.status != "deleted"), key=attrgetter("number")
        )

    def derived_from(self, id: str) -> list[Record]:
        """The memories that have, or once had, this one among their origins."""
        return [
            record
            for record in self._records.values()
            if record.status != "deleted"
            and (id in record.origins or any(id in past.record.origins for past in self.history(record.id)))
        ]

    def history(self, id: str) -> list[Change]:
        """Oldest first. Whole only for the memories that `ReadSet.descendants_of` reaches."""
        return self._history.get(id, [])

    def evolve(self, change: Change) -> None:
        self._history[change.record.id].append(change)
        if change.action != "backfilled":
            self._put(change.record)

    def _put(self, record: Record) -> None:
        if (before := self._records.get(record.id)) is not None and before.status != "deleted":
            session = self._sessions[before.session_id]
            del session[bisect_left(session, _RECENCY(before), key=_RECENCY)]
        if record.status != "deleted":
            insort(self._sessions[record.session_id], record, key=_RECENCY)
        self._records[record.id] = record
        self._scopes[record.id] = scope = record.scope
        self._numbers[record.number] = record.id
        self.last_number = max(self.last_number, record.number)
        if record.key is not None:
            self._keys[scope, record.key] = record.id
        if record.repeat_key is not None:
            newest = self.by_repeat_key(scope, record.repeat_key)
            if newest is None or newest.number <= record.number:
                self._repeats[scope, record.repeat_key] = record.id
