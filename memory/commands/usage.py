"""How use changes a memory: feedback on a recall, being recalled, and decay without either."""

from msgspec.structs import replace

from mnemolog.memory.commands.command import BulkCommand, Command, changed
from mnemolog.memory.guard.trust import may_see
from mnemolog.memory.lifetimes import renewed
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep.aging import aged
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change, Record

# One report moves a weight this share of the way to 1, or to 0.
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
                changes.append(Change("amended", _reported_wrong(record, context)))
            elif record.status_at(context.now) == "active":
                changes.append(Change("reinforced", _reported_used(record, context)))
        return changed(changes, "feedback")


def _reported_wrong(record: Record, context: EventContext) -> Record:
    importance, confidence = (round(x * (1 - WRONG_STEP), 4) for x in (record.importance, record.confidence))
    return replace(record, importance=importance, confidence=confidence, updated_at=context.now)


def _reported_used(record: Record, context: EventContext) -> Record:
    now, full = context.now, record.full_importance
    return replace(
        renewed(record, context.policy, now),
        importance=round(full + (1 - full) * USED_STEP, 4),
        faded=None,
        reinforcements=record.reinforcements + 1,
        reinforced_at=now,
        updated_at=now,
    )


class Decay(BulkCommand):
    """Decay and dormancy."""

    op = "age"

    def decide(self, state: State, context: EventContext) -> Decision:
        pairs = ((record, aged(record, context.policy.upkeep, context.now)) for record in self.records(state))
        return changed([Change("amended", after) for before, after in pairs if after is not before], "age")


class RecordUse(BulkCommand):
    """A recall found these. That restores their importance and wakes them. It extends no lifetime."""

    op = "use"

    def decide(self, state: State, context: EventContext) -> Decision:
        now, policy = context.now, context.policy.upkeep
        used = (replace(r, used_at=now) for r in self.records(state) if r.status in ("active", "superseded"))
        return changed([Change("amended", aged(record, policy, now)) for record in used], "use")
