"""Upkeep's steps that forget. Each looks again, since the memory may have been used since it was chosen."""

from datetime import timedelta
from typing import Literal

from msgspec.structs import replace

from mnemolog.memory.commands.command import Command, MemoryCommand
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep.aging import aged, expiry
from mnemolog.memory.upkeep.derived import dropped
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import OVERVIEW, Change, Record


class Sweeping(Command):
    memory_ids: tuple[HexId, ...]

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update(self.memory_ids)

    def records(self, state: State) -> list[Record]:
        return [record for id in dict.fromkeys(self.memory_ids) if (record := state.by_id(id))]


class Expire(Sweeping):
    """The archive follows: it holds a copy of whatever has the status `expired`."""

    op = "expire"

    cause: Literal["lifetime", "quota"]

    def decide(self, state: State, context: EventContext) -> Decision:
        now, changes = context.now, []
        for record in self.records(state):
            due = record.expires_at is not None and record.expires_at <= now
            if record.status in ("active", "superseded") and (due or self.cause == "quota"):
                cause = "budget" if due and record.forgetting == "budget" else "lifetime" if due else "quota"
                ended = record.expires_at if due else now
                expired = replace(
                    record, status="expired", expires_at=ended, updated_at=now, mark=(cause, now)
                )
                changes.append(Change("expired", expired))
        return _decision(changes, f"expire.{self.cause}")


class Discard(Sweeping):
    """The end of a life. What was drawn from these memories has a lifetime of its own, and stays."""

    op = "discard"

    def add_reads(self, reads: ReadSet) -> None:
        super().add_reads(reads)
        reads.history_of.update(self.memory_ids)

    def decide(self, state: State, context: EventContext) -> Decision:
        now, kept = context.now, timedelta(seconds=context.policy.upkeep.delete_after)

        def is_due(record: Record) -> bool:
            if record.status == "expired":
                return record.updated_at + kept <= now
            # Neither was ever a memory of its own, so neither goes through the archive.
            passing = record.status in HELD or record.intent == OVERVIEW
            return passing and record.expires_at is not None and record.expires_at <= now

        return dropped([record for record in self.records(state) if is_due(record)], state, now, "discard")


class Age(Sweeping):
    """Decay and dormancy."""

    op = "age"

    def decide(self, state: State, context: EventContext) -> Decision:
        pairs = ((record, aged(record, context.policy.upkeep, context.now)) for record in self.records(state))
        return _decision([Change("amended", after) for before, after in pairs if after is not before], "age")


class Use(Sweeping):
    """A recall found these. That restores their importance and wakes them. It extends no lifetime."""

    op = "use"

    def decide(self, state: State, context: EventContext) -> Decision:
        now, policy = context.now, context.policy.upkeep
        used = (replace(r, used_at=now) for r in self.records(state) if r.status in ("active", "superseded"))
        return _decision([Change("amended", aged(record, policy, now)) for record in used], "use")


class Restore(MemoryCommand):
    """Takes a memory out of the archive, with its lifetime begun anew."""

    op = "restore"

    def apply(self, record: Record, state: State, context: EventContext) -> Decision:
        now, lifetimes = context.now, context.policy.perception.lifetimes
        if record.status != "expired" or record.forgetting is None:
            return Decision("rejected", (), record, reason="the memory is not in the archive")
        if record.valid_until is not None and record.valid_until <= now:
            return Decision("rejected", (), record, reason="its valid_until has passed; write it again")
        if record.forgetting == "budget":
            lifetime = getattr(lifetimes, record.kind)
            record = replace(record, ttl=None if lifetime == "forever" else float(lifetime))
        restored = replace(
            record,
            status="active" if record.true_until is None else "superseded",
            importance=record.full_importance,
            faded=None,
            mark=None,
            updated_at=now,
            reinforced_at=now,
            expires_at=expiry(record, now),
        )
        return Decision("applied", (Change("amended", restored),), restored, "restore")


def _decision(changes: list[Change], rule: str) -> Decision:
    return Decision("applied" if changes else "ignored", tuple(changes), rule=rule)
