"""Deletes what one conversation session or one agent wrote, and leaves others' part in the same memories.

A memory with no other part goes. One that has other versions keeps them as history, and has no current
value: a deletion never makes a replaced value true again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from mnemolog.memory.commands.delete import Removal, inherited
from mnemolog.memory.state import State
from mnemolog.schemas.access import SYSTEM
from mnemolog.schemas.record import VERSION_ACTIONS, Change, Record


@dataclass(frozen=True, slots=True)
class ErasedWrites:
    matches: Callable[[Record], bool]  # whether a value is the session's, or the agent's
    # Each memory's version when the deletion began. Later values are not covered.
    versions: Mapping[str, int]
    # The seqs of the changes that its events made. A retraction or a patch leaves no mark in the record.
    written: frozenset[int] | set[int]

    def covered(self, history: Sequence[Change]) -> list[Change]:
        """Those of one memory's changes that hold something of the session's or the agent's."""
        covered: list[Change] = []
        early = set()
        before, was_theirs = None, False  # of the last change that was current
        for change in history:
            record = change.record
            if record.version <= self.versions.get(record.id, 0):
                early.add(record.event_id)
            same_event = before is not None and before.event_id == record.event_id
            # An event that only trims another's turn puts nothing of its own into it.
            own = change.action in VERSION_ACTIONS and (record.rule == "patch" or not same_event)
            theirs = record.status != "deleted" and (
                (record.event_id in early and self.matches(record))
                or (own and change.seq in self.written)
                or (was_theirs and (_is_retraction(change) or (same_event and not own)))
            )
            if theirs:
                covered.append(change)
            if change.action != "backfilled":
                before, was_theirs = record, theirs
        return covered


class WriteErasure(Removal):
    """`state` must hold the histories and the descendants of the memories that it is given."""

    def __init__(self, state: State, now: datetime, writes: ErasedWrites) -> None:
        super().__init__(state, now)
        self._reach = writes

    def forget(self, ids: Iterable[str]) -> None:
        records = [record for id in ids if (record := self._state.by_id(id))]
        # Turns before the facts that were drawn from them.
        for record in sorted(records, key=lambda record: (bool(record.origins), record.number)):
            history = self._state.history(record.id)
            covered = self._reach.covered(history)
            if self._is_deleted(record.id) or not covered:
                continue
            self._redact(covered)
            current = self._current(record)
            last = next(change for change in reversed(history) if change.action != "backfilled")
            if last not in covered:
                if current.readings is not None:
                    self._amend(replace(current, readings=None))
                self.delete(self._inferred_from(record))
            elif record.id in self._changes and not self._reach.matches(current):
                continue  # the deletion of its origin has dealt with it
            elif holders := self._holders(current):
                self._amend(inherited(current, holders[0]))
            else:
                self.delete([record])

    def _holders(self, drawn: Record) -> list[Record]:
        return [holder for holder in super()._holders(drawn) if not self._reach.matches(holder)]

    def _remove(self, record: Record) -> list[Record]:
        history, current = self._state.history(record.id), self._current(record)
        self._redact(self._reach.covered(history))
        self._redact(past for past in history if self._goes_with(past, current))
        others = [past.record for past in history if past.seq not in self._redacts]
        if _is_inferred(record) or not others:
            return super()._remove(record)
        kept = replace(others[-1], version=current.version, readings=None)
        # The same event means that only a patch has gone, and the value never changed.
        if kept.event_id != current.event_id or current.status != "active":
            kept = replace(
                kept, status="superseded", true_until=kept.true_until or max(kept.time, current.time)
            )
        self._amend(kept)
        return self._inferred_from(record)

    def _goes_with(self, past: Change, current: Record) -> bool:
        record = past.record
        same_value = record.version == current.version and past.action != "backfilled"
        return same_value or self._reach.matches(record) or any(map(self._is_deleted, record.origins))

    def _inferred_from(self, record: Record) -> list[Record]:
        """These may repeat any of its versions."""
        return [drawn for drawn in self._state.derived_from(record.id) if _is_inferred(drawn)]


def _is_inferred(record: Record) -> bool:
    return bool(record.origins) and (record.inferred or record.agent_id == SYSTEM)


def _is_retraction(change: Change) -> bool:
    """Whoever makes it, it repeats the value. A late one is an entry that begins and ends at once."""
    late = change.action == "backfilled" and change.record.true_until == change.record.time
    return late or change.action == "retracted"
