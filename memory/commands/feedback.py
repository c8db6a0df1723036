"""Feedback on a recall: use raises a memory's weight and renews it; being wrong lowers its weight."""

from msgspec.structs import replace

from mnemolog.memory.commands.command import Command, may_see
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep.aging import expiry
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change, Record

# Each is the share of the way to the bound that one report moves a weight.
USED_STEP = 0.15
WRONG_STEP = 0.4


class GiveFeedback(Command):
    op = "feedback"

    recall_id: str
    used: tuple[HexId, ...] = ()
    wrong: tuple[HexId, ...] = ()

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update(self.used, self.wrong)

    def decide(self, state: State, context: EventContext) -> Decision:
        changes = []
        for id in dict.fromkeys((*self.wrong, *self.used)):
            record = state.by_id(id)
            if record is None or not may_see(context.writer, record):
                continue
            if id in self.wrong:
                changes.append(Change("amended", _doubted(record, context)))
            elif record.status_at(context.now) == "active":
                changes.append(Change("reinforced", _renewed(record, context)))
        return Decision("applied" if changes else "ignored", tuple(changes), rule="feedback")


def _doubted(record: Record, context: EventContext) -> Record:
    importance, confidence = (round(x * (1 - WRONG_STEP), 4) for x in (record.importance, record.confidence))
    return replace(record, importance=importance, confidence=confidence, updated_at=context.now)


def _renewed(record: Record, context: EventContext) -> Record:
    now, full = context.now, record.full_importance
    return replace(
        record,
        importance=round(full + (1 - full) * USED_STEP, 4),
        faded=None,
        reinforcements=record.reinforcements + 1,
        reinforced_at=now,
        updated_at=now,
        expires_at=expiry(record, now),
    )
