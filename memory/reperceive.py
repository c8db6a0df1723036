"""Plans what today's rules would change in one subject's memories. No I/O.

The stored turns are decided again, in their order and from nothing, and the result is compared with what is
stored. Whatever a person or a program has settled since stays as it is: a patch, a rollback, a deletion, a
review, or a value that was written under the same key.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from mnemolog.memory.commands.reperceive import REPERCEIVE, Reperceive
from mnemolog.memory.decide import decide_event
from mnemolog.memory.state import State
from mnemolog.memory.talk.revise import REVISED
from mnemolog.memory.upkeep.derived import is_derived
from mnemolog.perception.perceive import perceive
from mnemolog.perception.rules.values import gist
from mnemolog.schemas.access import SYSTEM, Credential
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import Authored, Record

Histories = Mapping[str, Sequence[Authored]]
MendKind = Literal["added", "changed", "withdrawn", "turns"]

_EVENT_FIELDS = "role speaker session_id visibility shared_with source metadata time ttl valid_until"


class Mend(NamedTuple):
    kind: MendKind
    command: Reperceive


def plan(histories: Histories, user_id: str | None, policy: Policy) -> list[Mend]:
    stored = {id: record for id, changes in histories.items() if (record := _current(changes))}
    redecided = _Redecided(user_id, policy)
    for turns, change in _events(histories, stored):
        redecided.decide(turns, change)
    return list(_Comparison(histories, stored, redecided).mends())


class _Redecided:
    """The memories that today's rules make of the stored turns."""

    def __init__(self, user_id: str | None, policy: Policy) -> None:
        self._user_id, self._policy = user_id, policy
        self.state = State()
        self.records: dict[str, Record] = {}
        self.stored_ids: dict[str, str] = {}  # by the id that a memory got here
        self.positions: set[int] = set()  # of the log entries whose every turn is stored here too

    def decide(self, turns: list[Record], change: Authored) -> None:
        """`turns` are the parts of one event."""
        now, first = change.recorded_at, turns[0]
        writer = Credential(
            id="-", tenant="-", agent=first.agent_id, role="admin", trust="verified", created_at=now
        )
        seeds = (bytes.fromhex(turn.id) + change.position.to_bytes(8) for turn in turns)
        contexts = [EventContext(writer, self._policy, now, now, seed) for seed in seeds]
        # Whose words they are is judged on the whole text, where all its parts are still there.
        whole = perceive(self._event(first, "".join(turn.text for turn in turns)), contexts[0])
        if [part.text for part in whole.parts] == [turn.text for turn in turns]:
            parts = [dataclasses.replace(whole, parts=(part,)) for part in whole.parts]
        else:
            parts = [perceive(self._event(first, turn.text), contexts[0]) for turn in turns]
        matched = 0
        for turn, perceived, context in zip(turns, parts, contexts, strict=True):
            decision = decide_event(self.state, perceived, None, context)
            if decision.status == "applied" and decision.main is not None:
                matched += self.stored_ids.setdefault(decision.main.id, turn.id) == turn.id
                for made in decision.changes:
                    self.state.evolve(made)
                    if made.action != "backfilled":
                        self.records[made.record.id] = made.record
        if matched == len(turns):
            self.positions.add(change.position)

    def stored(self, ids: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.stored_ids[id] for id in ids if id in self.stored_ids)

    def _event(self, turn: Record, text: str) -> Event:
        return Event.model_construct(
            id=turn.event_id,
            user_id=self._user_id,
            text=text,
            type=turn.type if turn.rule == "stated" else "message",
            kind="semantic" if (turn.kind, turn.type) == ("semantic", "message") else None,
            **{name: getattr(turn, name) for name in _EVENT_FIELDS.split()},
        )


class _Comparison:
    def __init__(self, histories: Histories, stored: dict[str, Record], redecided: _Redecided) -> None:
        self._histories, self._stored, self._today = histories, stored, redecided
        changes = (change for history in histories.values() for change in history)
        self._redacted = {change.position for change in changes if change.record is None}
        self._settled = {id for id, history in histories.items() if any(map(_settles, history))}
        self._facts = {(one.scope, one.key): one for one in stored.values() if one.key is not None}

    def mends(self) -> Iterator[Mend]:
        yield from self._rewritten()
        facts = [one for one in self._today.records.values() if one.key is not None]
        for wanted in facts:
            current = self._facts.get((wanted.scope, wanted.key or ""))
            if current is not None and not self._is_rules_own(current):
                # The turns that spoke of a settled key stay as they are, hidden or not.
                for past in self._today.state.history(wanted.id):
                    self._settled.update(self._today.stored((*past.record.origins, *past.record.links)))
        yield from self._turns()
        for wanted in facts:
            yield from self._fact(wanted, self._facts.pop((wanted.scope, wanted.key or ""), None))
        for invented in self._facts.values():
            if invented.status == "active" and self._is_rules_own(invented):
                yield self._mend("withdrawn", invented, None)

    def _rewritten(self) -> Iterator[Mend]:
        """Pairs the memories that corrections rewrote by their origins, and withdraws one with no twin."""
        twins = {one.origins: one for one in self._stored.values() if _is_rewritten(one)}
        for wanted in filter(_is_rewritten, self._today.records.values()):
            if (twin := twins.pop(self._today.stored(wanted.origins), None)) is not None:
                self._today.stored_ids[wanted.id] = twin.id
            # Its target stays as it is stored, since the twin may hold only a part of its words.
            self._settled.update(self._today.stored(wanted.origins[-1:]))
        for twin in twins.values():
            if not self._is_open(twin.id):
                self._settled.update(twin.origins[-1:])
            elif twin.status == "active":
                yield self._mend("withdrawn", twin, None)

    def _turns(self) -> Iterator[Mend]:
        turns = {id: one for one in self._today.records.values() for id in self._today.stored([one.id])}
        active = {id for id, one in (*self._stored.items(), *turns.items()) if one.status == "active"}
        for id, wanted in turns.items():
            if wanted.fact is None and self._is_open(id):
                turn = self._stored[id]
                if (mended := self._mended_turn(turn, wanted, active)) != turn:
                    yield self._mend("turns", turn, mended)

    def _mended_turn(self, turn: Record, wanted: Record, active: set[str]) -> Record:
        corrects = tuple(dict.fromkeys(turn.corrects + self._today.stored(wanted.corrects)))
        true_links = {*corrects, *self._today.stored(wanted.links)}
        links = tuple(id for id in turn.links if id in true_links or id not in active)
        mended = replace(
            turn,
            pasted=wanted.pasted,
            topic=wanted.topic,
            corrects=corrects,
            follows=tuple(dict.fromkeys(turn.follows + self._today.stored(wanted.follows))),
            links=tuple(dict.fromkeys(links + corrects)),
        )
        if (turn.text, turn.status) != (wanted.text, wanted.status):
            fields = ("text", "status", "true_from", "true_until", "entities", "repeat_key", "rule")
            mended = replace(mended, **{name: getattr(wanted, name) for name in fields})
        if links != turn.links:  # it was taken for a correction or a change
            mended = replace(mended, type=wanted.type, questions=())
        if (turn.type, turn.kind) == ("value_spike", "working") and turn.rule != "stated":
            mended = replace(mended, type=wanted.type, kind=wanted.kind, stamped_ttl=None)
        return mended

    def _fact(self, wanted: Record, current: Record | None) -> Iterator[Mend]:
        if current is not None and (not self._is_rules_own(current) or _agree(current, wanted)):
            return
        origins = self._today.stored(wanted.origins)
        if wanted.status == "active" and origins and all(map(self._is_open, origins)):
            fact = replace(wanted, origins=origins, links=(), rule=REPERCEIVE)
            yield self._mend("changed" if current else "added", current, fact)
        elif current is not None and current.status == "active":
            yield self._mend("withdrawn", current, None)

    def _is_open(self, id: str) -> bool:
        """Whether only talk made this memory what it is, and all of that talk was decided again."""
        changes = (one for one in self._histories[id] if one.op == "event" and one.action != "reinforced")
        positions = {change.position for change in changes}
        talk_alone = id not in self._settled and positions <= self._today.positions
        return talk_alone and positions.isdisjoint(self._redacted)

    def _is_rules_own(self, fact: Record) -> bool:
        versions = (change.record for change in self._histories[fact.id] if change.record)
        return all(one.fact and not is_derived(one) for one in versions) and self._is_open(fact.id)

    def _mend(self, kind: MendKind, current: Record | None, wanted: Record | None) -> Mend:
        command = Reperceive(
            memory_id=current.id if current else None,
            last_seq=self._histories[current.id][-1].seq if current else None,
            record=None if wanted is None else msgspec.json.decode(msgspec.json.encode(wanted)),
        )
        return Mend(kind, command)


def _events(histories: Histories, stored: dict[str, Record]) -> Iterator[tuple[list[Record], Authored]]:
    """The turns of each event, in the order of the log. A repeat of a turn is an event too."""
    entries: defaultdict[int, list[tuple[Record, Authored]]] = defaultdict(list)
    for id, turn in stored.items():
        is_turn = turn.key is None and turn.fact is None and not turn.origins and not is_derived(turn)
        if not is_turn or turn.status not in ("active", "superseded"):
            continue
        changes = [(one.record, one) for one in histories[id] if one.record]
        # Its words as they were said, or as a patch or a deletion has left them.
        words = next((record for record, one in reversed(changes) if _settles(one)), changes[0][0])
        sources = None
        for record, change in changes:
            if sources is None or (change.action == "reinforced" and record.sources != sources):
                event_id = record.sources[-1] if record.sources else record.event_id
                said = replace(words, time=record.confirmed_at or record.time, event_id=event_id)
                entries[change.position].append((said, change))
            sources = record.sources
    for _, parts in sorted(entries.items()):
        yield sorted((turn for turn, _ in parts), key=lambda turn: turn.number), parts[0][1]


def _current(changes: Sequence[Authored]) -> Record | None:
    record = next((one.record for one in reversed(changes) if one.action != "backfilled"), None)
    return None if record is None or record.status == "deleted" else record


def _settles(change: Authored) -> bool:
    """Whether someone meant this change. Feedback only weighs a memory."""
    meant = change.op not in ("event", "feedback") and change.agent != SYSTEM
    return meant or change.record is None or change.deleting


def _is_rewritten(record: Record) -> bool:
    return record.key is None and record.fact is not None and record.fact.predicate == REVISED


def _agree(stored: Record, wanted: Record) -> bool:
    if "active" not in (stored.status, wanted.status):
        return True
    return stored.status == wanted.status and gist(stored.value) == gist(wanted.value)
