"""Deletes what one conversation session or one agent wrote, and leaves others' part in the same memories.

A memory with no other part goes. One that has other versions keeps them as history, and has no current
value: an erasure never makes a replaced value true again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from mnemolog.memory.lineage.removal import Removal
from mnemolog.memory.state import State
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import VERSION_ACTIONS, Change, Record


@dataclass(frozen=True, slots=True)
class ErasedWrites:
    """Which changes are the session's, or the agent's."""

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

    def __init__(self, state: State, policy: Policy, now: datetime, writes: ErasedWrites) -> None:
        super().__init__(state, policy, now)
        self._writes, self._unmerges = writes, True

    def erase(self, ids: Iterable[str]) -> None:
        self._due |= {id: record for id in ids if (record := self._state.by_id(id))}

    def _erased(self, history: Sequence[Change]) -> Iterable[Change]:
        return self._writes.covered(history)

    def _may_support(self, source: Record, record: Record) -> bool:
        return super()._may_support(source, record) and not self._writes.matches(source)


def _is_retraction(change: Change) -> bool:
    """Whoever makes it, it repeats the value. A late one is an entry that begins and ends at once."""
    late = change.action == "backfilled" and change.record.true_until == change.record.time
    return late or change.action == "retracted"
