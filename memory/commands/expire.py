"""Expiry, the archive and deletion from it. Each command checks again that the memory is still due."""

from datetime import timedelta
from typing import Literal

from msgspec.structs import replace

from mnemolog.memory.commands.command import BulkCommand, MemoryCommand, changed
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep.aging import expiry
from mnemolog.memory.upkeep.derived import dropped
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import OVERVIEW, Change, Record


class Expire(BulkCommand):
    """Upkeep then copies every memory with the status `expired` to the archive."""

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
        return changed(changes, f"expire.{self.cause}")


class DeleteExpired(BulkCommand):
    """Deletes expired memories. A fact that was derived from one has a lifetime of its own, and stays."""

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
