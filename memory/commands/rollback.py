"""Rollback: an earlier state comes back as a new version. History is never rewritten."""

from datetime import datetime

from msgspec.structs import replace
from pydantic import Field

from mnemolog.memory.commands.command import Command
from mnemolog.memory.lifetimes import with_expiry
from mnemolog.memory.state import Decision, State
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import Request
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change, Record

ROLLBACK = "rollback"
MAX_UNDOS = 200


class Undo(Request):
    memory_id: HexId
    last_seq: int  # the compare-and-swap: the memory's last change when this was planned
    to_seq: int | None  # the change whose record comes back; None withdraws the memory


class RollBack(Command):
    """Skips a memory that has changed or been deleted since the plan was made."""

    op = ROLLBACK

    undos: tuple[Undo, ...] = Field(max_length=MAX_UNDOS)

    def add_reads(self, reads: ReadSet) -> None:
        ids = {undo.memory_id for undo in self.undos}
        reads.ids |= ids
        reads.history_of |= ids

    def decide(self, state: State, context: EventContext) -> Decision:
        changes = []
        for undo in {undo.memory_id: undo for undo in self.undos}.values():
            current, history = state.by_id(undo.memory_id), state.history(undo.memory_id)
            if current is None or not history or history[-1].seq != undo.last_seq:
                continue
            if undo.to_seq is None:
                changes.append(Change("retracted", withdrawn(current, context.now)))
            elif earlier := next((change for change in history if change.seq == undo.to_seq), None):
                record = restored(current, earlier, context.now)
                if record.status != "expired":
                    record = with_expiry(record, context.policy)
                changes.append(Change("updated", record))
        return Decision("applied" if changes else "ignored", tuple(changes), rule=ROLLBACK)


def restored(current: Record, earlier: Change, now: datetime) -> Record:
    """It keeps its own time, so that a corrected agent can send its events again and not be late."""
    record = earlier.record
    if earlier.action == "backfilled" and record.true_until is None:
        record = replace(record, status="active")
    undone = (record.version + 1, current.version) if record.version < current.version else current.undone
    return replace(record, version=current.version + 1, updated_at=now, rule=ROLLBACK, undone=undone)


def withdrawn(current: Record, now: datetime) -> Record:
    """Expired and not superseded, which would say that it was once true. It keeps its own lifetime."""
    return replace(
        current,
        version=current.version + 1,
        status="expired",
        true_until=current.true_from or current.time,
        updated_at=now,
        repeat_key=None,
        rule=ROLLBACK,
        undone=(1, current.version),
    )
