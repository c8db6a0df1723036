"""DELETE: a memory goes from every read and from the log, and so does what was drawn from it."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from mnemolog.memory.commands.command import MemoryCommand
from mnemolog.memory.state import Decision, State
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change, Record


class DeleteMemory(MemoryCommand):
    op = "delete"
    follows_origins = True

    def add_reads(self, reads: ReadSet) -> None:
        super().add_reads(reads)
        reads.descendants_of.add(self.memory_id)

    def apply(self, record: Record, state: State, context: EventContext) -> Decision:
        return delete_memory(record, state, context.now)


def delete_memory(record: Record, state: State, now: datetime) -> Decision:
    removal = Removal(state, now)
    removal.delete([record])
    if record.fact is not None and not record.inferred:
        # Recall shows a fact and the turn that stated it as one, so the turn would take its place.
        # The other facts of that turn stay.
        origins = {id for past in state.history(record.id) for id in past.record.origins}
        turns = [turn for id in sorted(origins) if (turn := state.by_id(id)) and turn.key is None]
        removal.delete(turns, spare_facts=True)
    return removal.decision(record.id, "delete")


class Removal:
    """Gathers a deletion's changes. `state` must hold the descendants of whatever is deleted."""

    def __init__(self, state: State, now: datetime) -> None:
        self._state = state
        self._now = now
        self._changes: dict[str, Change] = {}
        self._redacts: dict[int, Change] = {}

    def delete(self, records: Iterable[Record], *, spare_facts: bool = False) -> None:
        doomed = list(records)
        while doomed:
            record = doomed.pop()
            if self._is_deleted(record.id):
                continue
            for drawn in self._remove(record):
                if self._is_deleted(drawn.id) or (spare_facts and drawn.fact and not drawn.inferred):
                    continue
                if not self._detach(self._current(drawn), record):
                    doomed.append(drawn)

    def decision(self, main: str | None, rule: str) -> Decision:
        record = self._changes[main].record if main in self._changes else None
        changes, redacts = tuple(self._changes.values()), tuple(self._redacts.values())
        return Decision("applied", changes, record, rule, redacts=redacts)

    def _remove(self, record: Record) -> list[Record]:
        """Gives the memories that lose an origin by it."""
        self._changes[record.id] = Change("deleted", tombstone(record, self._now))
        self._redact(self._state.history(record.id))
        return self._state.derived_from(record.id)

    def _detach(self, drawn: Record, origin: Record) -> bool:
        """Remove the origin's part in a memory. False if nothing else holds that memory up."""
        if origin.id in drawn.origins:
            holders = [holder for holder in self._holders(drawn) if holder.id != origin.id]
            if not holders:
                return False
            if drawn.event_id == origin.event_id:
                drawn = inherited(drawn, holders[0])
            elif drawn.sources[:1] == (origin.event_id,) and not drawn.inferred:
                # A retraction names its own event, and keeps the rest of the one that gave the value.
                drawn = replace(
                    inherited(drawn, holders[0]), event_id=drawn.event_id, agent_id=drawn.agent_id
                )
            drawn = replace(
                drawn,
                origins=tuple(id for id in drawn.origins if id != origin.id),
                sources=tuple(id for id in drawn.sources if id != origin.event_id) or (holders[0].event_id,),
            )
            self._amend(drawn)
        self._redact(past for past in self._state.history(drawn.id) if origin.id in past.record.origins)
        return True

    def _holders(self, drawn: Record) -> list[Record]:
        others = (self._state.by_id(id) for id in drawn.origins if not self._is_deleted(id))
        return [other for other in others if other and _holds_up(other, drawn)]

    def _amend(self, record: Record) -> None:
        self._changes[record.id] = Change("amended", replace(record, updated_at=self._now))

    def _redact(self, changes: Iterable[Change]) -> None:
        self._redacts.update((past.seq, past) for past in changes)

    def _current(self, record: Record) -> Record:
        return self._changes[record.id].record if record.id in self._changes else record

    def _is_deleted(self, id: str) -> bool:
        return id in self._changes and self._changes[id].action == "deleted"


def tombstone(record: Record, now: datetime) -> Record:
    """What stands in a deleted memory's place, so that whoever follows the subject learns of it."""
    return Record(
        id=record.id,
        number=record.number,
        version=record.version,
        status="deleted",
        text="",
        agent_id=record.agent_id,
        event_id="",
        time=now,
        created_at=now,
        updated_at=now,
    )


def inherited(drawn: Record, heir: Record) -> Record:
    """The memory, with nothing left of the event that first gave it."""
    return replace(
        drawn,
        event_id=heir.event_id,
        agent_id=heir.agent_id,
        session_id=heir.session_id,
        speaker=heir.speaker,
        metadata=heir.metadata,
    )


def _holds_up(origin: Record, drawn: Record) -> bool:
    """Whether this origin alone would have given the memory. Where in doubt, the memory goes."""
    said = origin.text.casefold()
    if drawn.fact is not None and not drawn.inferred:
        return origin.event_id in drawn.sources and drawn.fact.object.casefold() in said
    return drawn.text.casefold() in said
