"""Gives one memory the state that today's rules would have given it. `memory.reperceive` plans these."""

from typing import Any

import msgspec
from msgspec.structs import replace

from mnemolog.memory.commands.command import Command
from mnemolog.memory.commands.rollback import withdrawn
from mnemolog.memory.lifetimes import with_expiry
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep.derived import SOURCES_GONE, next_version
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change, Record

REPERCEIVE = "reperceive"


class Reperceive(Command):
    """It is rejected if its memory has changed since the plan was made, or a source has gone."""

    op = REPERCEIVE

    memory_id: HexId | None  # None for a fact that is new
    last_seq: int | None  # the compare-and-swap: the memory's last change when this was planned
    record: dict[str, Any] | None  # None withdraws the memory, as one that was never true

    @property
    def session(self) -> str | None:
        return self.record.get("session_id") if self.record else None

    def add_reads(self, reads: ReadSet) -> None:
        if self.memory_id is not None:
            reads.ids.add(self.memory_id)
            reads.history_of.add(self.memory_id)
        if wanted := self._wanted():
            reads.ids.update(wanted.origins)
            reads.keys.update([wanted.key] if wanted.key else [])

    def decide(self, state: State, context: EventContext) -> Decision:
        wanted, now = self._wanted(), context.now
        current = state.by_id(self.memory_id) if self.memory_id else None
        if self.memory_id and (current is None or state.history(current.id)[-1].seq != self.last_seq):
            return SOURCES_GONE
        if wanted is None:
            if current is None:
                return SOURCES_GONE
            change = Change("retracted", replace(withdrawn(current, now), rule=REPERCEIVE))
            return Decision("applied", (change,), change.record, REPERCEIVE)
        taken = wanted.key is not None and state.by_key(wanted.scope, wanted.key) != current
        if taken or not all(map(state.by_id, wanted.origins)):
            return SOURCES_GONE
        wanted = replace(wanted, updated_at=now)
        if current is None:
            wanted = replace(
                wanted, id=context.memory_id(0), number=state.last_number + 1, version=1, created_at=now
            )
        change = next_version(current, with_expiry(wanted, context.policy))
        return Decision("applied", (change,), change.record, REPERCEIVE)

    def _wanted(self) -> Record | None:
        return None if self.record is None else msgspec.convert(self.record, Record)
