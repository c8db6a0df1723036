"""Works out all that changes when memories, or words of them, are removed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from mnemolog.language.sameness import mentions
from mnemolog.language.terms import words
from mnemolog.memory.draft import true_since
from mnemolog.memory.lifetimes import with_expiry
from mnemolog.memory.lineage import sources
from mnemolog.memory.lineage.history import (
    cut_to,
    ending_of,
    own_positions,
    restored_turn,
    retirements_of,
    values_of,
)
from mnemolog.memory.lineage.sources import is_withdrawn
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep.derived import DISTILLED, tombstone
from mnemolog.memory.upkeep.quotes import lines_of, with_lines
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import DIGEST, FINDING, Change, Record

RESTORED = "fact.restored"


class Value(NamedTuple):
    """One of a memory's values that outlasts the removal."""

    record: Record
    last: Change  # as the log has it


@dataclass(slots=True)
class Result:
    """What becomes of one memory."""

    record: Record | None  # None if it is deleted
    changes: list[Change] = field(default_factory=list)
    redacts: dict[int, Change] = field(default_factory=dict)  # by seq
    restores: bool = False  # an earlier value is true again


class Removal:
    """`state` must hold the histories of what is removed, of its descendants, and of their sources.

    With `undo`, what the removed turns had replaced comes back. An erasure goes without: it never makes a
    replaced value true again.
    """

    def __init__(self, state: State, policy: Policy, now: datetime, *, undo: bool = False) -> None:
        self._state, self._policy, self._now, self._undo = state, policy, now, undo
        self._unmerges = undo
        self._results: dict[str, Result] = {}
        self._targets: set[str] = set()  # removed by name, and not for their sources' sake
        self._due: dict[str, Record] = {}  # the memories whose results are yet to be worked out
        self._undone: set[int] = set()  # the positions in the log of the events behind deleted turns
        self._dependents: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        self._changed_at: defaultdict[int, dict[str, Record]] = defaultdict(dict)
        for record in state.records():
            for change in state.history(record.id):
                self._changed_at[change.position][record.id] = record
            for past in (record, *(change.record for change in state.history(record.id))):
                for id in sources.rests_on(past):
                    self._dependents[id][record.id] = record

    def delete(self, record: Record) -> None:
        """The memory goes, with its history."""
        self._set_target(record.id, self._deleted(record))
        if self._undo and sources.is_turn(record):
            self._undo_events_of(record)

    def cut(self, turn: Record, rest_of: Callable[[Record], str]) -> bool:
        """Each version of the turn is left with the text that `rest_of` gives. False if none loses a word."""
        result = self._results.get(turn.id) or Result(turn)
        if (before := result.record) is None or not (text := rest_of(before)):
            self.delete(turn)
            return True
        history = self._state.history(turn.id)
        redacts = {change.seq: change for change in history if rest_of(change.record) != change.record.text}
        if text != before.text:
            shorter = replace(cut_to(before, text), version=turn.version + 1, updated_at=self._now)
            result = Result(shorter, [Change("updated", shorter)], result.redacts)
        if redacts:
            self._set_target(turn.id, Result(result.record, result.changes, result.redacts | redacts))
        return bool(redacts)

    def current(self, id: str) -> Record | None:
        """The memory as the removal leaves it, so far."""
        return self._results[id].record if id in self._results else self._state.by_id(id)

    def removed_text(self, id: str) -> tuple[str, str]:
        """All that a memory's versions said, and all that they are left with."""
        return self._said(id), self._left(id)

    def decision(self, main: str | None, rule: str) -> Decision:
        # 1. Follow the sources down, for as long as anything changes. They form no circle.
        while self._due:
            due, self._due = self._due, {}
            for record in sorted(due.values(), key=lambda record: (bool(record.origins), record.number)):
                result = None if record.id in self._targets else self._result_of(record)
                if result is not None and result != self._results.get(record.id):
                    self._results[record.id] = result
                    self._due |= self._dependents[record.id]
        # 2. Only now is it known which facts are true, and so which retired turns are.
        results = self._results | (self._restored_turns() | self._unlinked_findings() if self._undo else {})
        changes = tuple(change for result in results.values() for change in result.changes)
        redacts = tuple(change for result in results.values() for change in result.redacts.values())
        last = next((change.record for change in reversed(changes) if change.record.id == main), None)
        return Decision("applied", changes, last, rule, redacts=redacts)

    def _undo_events_of(self, turn: Record) -> None:
        for position in own_positions(self._state.history(turn.id)) - self._undone:
            self._undone.add(position)
            self._due |= self._changed_at[position]

    def _set_target(self, id: str, result: Result) -> None:
        self._targets.add(id)
        self._results[id] = result
        self._due |= self._dependents[id]

    def _result_of(self, record: Record) -> Result | None:
        """None if it loses nothing."""
        history = self._state.history(record.id) or [Change("created", record)]
        erased = {change.seq for change in self._erased(history)}
        if sources.is_merged(record) and self._is_deleted(record.origins[0]):
            return self._deleted(record) if erased else self._unmerged(record)
        lost, values, redacts, current = self._lost_words(history), [], dict[int, Change](), None
        for changes in values_of(history):
            current, dropped = self._what_is_left(changes, erased, lost)
            values += [current] if current else []
            redacts |= dropped
        if not values:
            return self._deleted(record)
        if not redacts:
            return None
        if current is not None:
            kept = current.record
            restores = kept.true_until is None and record.true_until is not None
        else:
            undone = {change.record.undone for change in history}
            current = max(values, key=lambda value: _rank(value, undone))
            kept = current.record
            restores = self._undo and _rank(current, undone)[0] and kept.key == record.key
            # A key that it has given up since may be another memory's by now.
            kept = kept if kept.key == record.key else replace(kept, key=None)
            if not restores:
                ends = kept.true_until or max(kept.time, record.time)
                kept = replace(kept, status="superseded", true_until=ends, undone=record.undone)
            elif kept.status == "superseded" and kept.true_until is None:
                kept = replace(kept, status="active")  # it came late, and was never current
        # An older value whose last state goes from the log is written again, without what was removed.
        again = [value.record for value in values if value is not current and value.last.seq in redacts]
        if kept == record and not (again or record.readings):
            return Result(record, [], redacts)
        return self._rewritten(record, kept, again, redacts, restores)

    def _rewritten(
        self,
        record: Record,
        kept: Record,
        again: Sequence[Record],
        redacts: dict[int, Change],
        restores: bool,
    ) -> Result:
        changes = [
            Change("backfilled", replace(one, version=version, status="superseded", updated_at=self._now))
            for version, one in enumerate(again, record.version + 1)
        ]
        version, rule = record.version + len(again) + restores, RESTORED if restores else kept.rule
        kept = replace(kept, version=version, rule=rule, readings=None, updated_at=self._now)
        kept = kept if kept.status == "expired" else with_expiry(kept, self._policy)
        return Result(kept, [*changes, Change("updated" if restores else "amended", kept)], redacts, restores)

    def _what_is_left(
        self, changes: Sequence[Change], erased: set[int], lost: set[str]
    ) -> tuple[Value | None, dict[int, Change]]:
        """Of one value: its last state, if that has a whole set of sources; and the changes to redact."""
        last, record = changes[-1], changes[-1].record
        redacts = {
            change.seq: change
            for change in changes
            if change.seq in erased or self._supported(change.record, lost) is not change.record
        }
        if (place := ending_of(changes)) is not None and self._is_undone(changes[place], record):
            redacts |= {change.seq: change for change in changes[place:]}
            if changes[place].action == "backfilled" and record.true_until == record.time:
                return None, redacts  # a late retraction, which is no value
            record = self._without_ending(record, changes[:place])
        kept = self._supported(record, lost, inherit=last.seq in erased)
        if kept is None and (clean := [change.record for change in changes if change.seq not in redacts]):
            kept = replace(clean[-1], key=record.key, status=record.status, true_until=record.true_until)
        return (Value(kept, last) if kept else None), redacts

    def _supported(self, record: Record, lost: set[str], *, inherit: bool = False) -> Record | None:
        """The rule itself: None if no set of its sources is whole. The same object if it loses nothing.

        With `inherit`, the record's own event is being erased, and only a fact can pass to another.
        """
        origins = record.origins[sources.is_merged(record) :]
        gone = {id for id in origins if self._no_longer_gives(id, record)}
        taken = lost & sources.borrowed_words(record) if lost and origins else set()
        if not (gone or taken or inherit):
            return record
        if inherit and not sources.is_fact(record):
            return None
        if record.intent == DIGEST:
            lines = (line for line in lines_of(record) if line.memory_id not in gone)
            lines_left = [line for line in lines if taken.isdisjoint(words(line.text))]
            return with_lines(record, record.value, lines_left) if lines_left else None
        found = (self.current(id) for id in origins if id not in gone)
        left = {one.id: one for one in found if one and self._may_support(one, record)}
        if not any(ids and left.keys() >= set(ids) for ids in sources.source_sets(record)):
            return None
        kept = sources.resting_on(record, list(left.values()), inherit=inherit or origins[0] not in left)
        if record.true_until is not None and record.event_id not in record.sources and not inherit:
            kept = replace(kept, event_id=record.event_id, agent_id=record.agent_id)  # the retraction's own
        return sources.in_other_words(kept, list(left.values()), taken) if taken else kept

    def _no_longer_gives(self, id: str, record: Record) -> bool:
        if id not in self._results:
            return False
        return self._is_deleted(id) or not sources.is_stated_in(record, *self.removed_text(id))

    def _may_support(self, source: Record, record: Record) -> bool:
        return not sources.is_echo(source, record)

    def _erased(self, history: Sequence[Change]) -> Iterable[Change]:
        """The changes that go for their own sake, whatever their sources."""
        return ()

    def _lost_words(self, history: Sequence[Change]) -> set[str]:
        """The words that a memory's sources had, and have no longer."""
        origins = {id: change.record for change in history for id in change.record.origins}
        lost = words(" ".join(self._said(id) for id in origins if id in self._results))
        for id, record in origins.items() if lost else ():
            if (source := self.current(id)) and not sources.is_echo(source, record):
                lost -= words(self._left(id))
        return lost

    def _said(self, id: str) -> str:
        records = (*(change.record for change in self._state.history(id)), self._state.by_id(id))
        return "\n".join(dict.fromkeys(record.text for record in records if record))

    def _left(self, id: str) -> str:
        if (result := self._results.get(id)) is None:
            return self._said(id)
        changes = [c for c in self._state.history(id) if c.seq not in result.redacts] + result.changes
        return "\n".join(dict.fromkeys(change.record.text for change in changes))

    def _is_deleted(self, id: str) -> bool:
        return id in self._results and self._results[id].record is None

    def _deleted(self, record: Record) -> Result:
        history = {change.seq: change for change in self._state.history(record.id)}
        return Result(None, [Change("deleted", tombstone(record, self._now))], history)

    def _unmerged(self, record: Record) -> Result:
        """A turn that was merged into a deleted one comes back. A fact that was written twice is one fact."""
        kept = self._state.by_id(record.origins[0])
        was_talk = kept and kept.key is None and kept.type != "message" and "kind" not in kept.stated
        if not (was_talk and self._unmerges and len(record.origins) == 1):
            return self._deleted(record)
        alone = replace(record, status="active", true_until=None, origins=(), links=(), mark=None)
        return Result(alone, [Change("amended", replace(alone, updated_at=self._now))])

    def _is_undone(self, ending: Change, record: Record) -> bool:
        """Whether the statement that retracted or superseded a value is being removed."""
        if not self._undo or record.key is None or sources.is_merged(record):
            return False
        return any(map(self._is_deleted, record.links)) if record.links else ending.position in self._undone

    def _without_ending(self, record: Record, before: Sequence[Change]) -> Record:
        first = before[-1].record if before else self.current(next(iter(record.origins), "")) or record
        status = "active" if record.status == "superseded" else record.status
        return replace(
            record, status=status, true_until=None, links=(), event_id=first.event_id, agent_id=first.agent_id
        )

    def _unlinked_findings(self) -> dict[str, Result]:
        """A reworded turn is read again, and until then replaces no earlier finding."""
        turns = {
            id
            for id in self._targets
            if (new := self.current(id)) and (old := self._state.by_id(id)) and new.text != old.text
        }
        findings = (
            one for one in self._state.records() if one.intent == FINDING and one.id not in self._results
        )
        unlinked = (
            replace(one, links=tuple(id for id in one.links if id not in turns))
            for one in findings
            if not turns.isdisjoint(one.links)
        )
        return {one.id: Result(one, [Change("amended", one)]) for one in unlinked}

    def _restored_turns(self) -> dict[str, Result]:
        """Those that a removed event had retired, or whose fact is true again, unless still outdated."""
        results = {}
        for turn in self._state.records():
            if turn.key is not None or turn.id in self._results or sources.is_merged(turn):
                continue
            history, undone = self._state.history(turn.id), []
            for retirement in retirements_of(history):
                facts = self._facts_in(turn, retirement.text)
                true = [fact for fact, is_true in facts if is_true]
                is_back = any(one.id in self._results and self._results[one.id].restores for one in true)
                if len(true) == len(facts) and (is_back or retirement.change.position in self._undone):
                    undone.append(retirement)
            if undone and (change := restored_turn(history, undone)):
                record = replace(change.record, updated_at=self._now)
                results[turn.id] = Result(record, [Change(change.action, record)])
                for fact in self._dependents[turn.id].values():
                    if self._followed_its_turns(fact) and mentions(record.text, str(fact.value)):
                        again = replace(fact, status="active", true_until=None, updated_at=self._now)
                        results[fact.id] = Result(again, [Change("amended", again)])
        return results

    def _followed_its_turns(self, fact: Record) -> bool:
        """Whether it is a distilled fact that upkeep superseded because its turns were."""
        if fact.repeat_key != DISTILLED or fact.status != "superseded" or fact.id in self._results:
            return False
        history = self._state.history(fact.id)
        place = ending_of(history)
        return place is not None and history[place].action == "superseded" and not sources.is_merged(fact)

    def _facts_in(self, turn: Record, text: str) -> list[tuple[Record, bool]]:
        """The facts that the turn stated in this stretch, each with whether it still has that value."""
        found, said = [], self._said(turn.id)
        for id in self._dependents[turn.id]:
            stated = [c.record for c in self._state.history(id) if turn.id in c.record.origins]
            stated = [one for one in stated if sources.is_fact(one) and sources.is_stated_in(one, said, text)]
            fact = self.current(id)
            # One that was merged, withdrawn or superseded with its turns says nothing against the turn.
            if not (stated and fact) or sources.is_merged(fact) or is_withdrawn(fact):
                continue
            if not self._followed_its_turns(fact):
                is_same = turn.id in fact.origins or any(one.value == fact.value for one in stated)
                found.append((fact, is_same and fact.true_until is None))
        return found


def _rank(value: Value, undone: set[tuple[int, int] | None]) -> tuple[bool, datetime, int]:
    """The latest value comes back, but never one that a rollback or a patch undid."""
    stands = not any(span and span[0] <= value.last.record.version <= span[1] for span in undone)
    return stands, true_since(value.record), value.last.seq
