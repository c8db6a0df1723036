"""Expiry, the archive and deletion from it. Each command checks again that the memory is still due."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from mnemolog.memory.commands.command import BulkCommand, MemoryCommand, changed
from mnemolog.memory.lifetimes import lifetime_of, renewed, with_expiry
from mnemolog.memory.lineage.sources import is_withdrawn
from mnemolog.memory.state import Decision, State
from mnemolog.memory.upkeep.derived import dropped
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import Request
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import FINDING, OVERVIEW, Change, Record


class Asked(Request):
    """What the events behind a record of the first release had set."""

    ttl: float | None = None
    stated: tuple[str, ...] = ()


class ApplyLifetimes(BulkCommand):
    """Works out `expires_at` again, by today's policy."""

    op = "apply_lifetimes"

    asked: dict[HexId, Asked] = {}  # noqa: RUF012

    def decide(self, state: State, context: EventContext) -> Decision:
        changes = []
        for record in self.records(state):
            after = retimed(record, state.by_id, context.policy, context.now, self.asked.get(record.id))
            if after != record:
                changes.append(Change("amended", after))
        return changed(changes, "lifetimes")


class Expire(BulkCommand):
    """Upkeep then copies every memory with the status `expired` to the archive."""

    op = "expire"

    cause: Literal["lifetime", "quota"]

    def decide(self, state: State, context: EventContext) -> Decision:
        now, changes = context.now, []
        for record in self.records(state):
            due = _has_ended(record, now)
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
                return _has_ended(record, now - kept) and record.updated_at + kept <= now
            # Neither was ever a memory of its own, so neither goes through the archive.
            passing = record.status in HELD or record.intent == OVERVIEW
            return passing and _has_ended(record, now)

        return dropped([record for record in self.records(state) if is_due(record)], state, now, "discard")


class Restore(MemoryCommand):
    """Takes a memory out of the archive, with its lifetime begun anew."""

    op = "restore"

    def apply(self, record: Record, state: State, context: EventContext) -> Decision:
        now = context.now
        if record.status != "expired" or record.forgetting is None:
            return Decision("rejected", (), record, reason="the memory is not in the archive")
        if record.valid_until is not None and record.valid_until <= now:
            return Decision("rejected", (), record, reason="its valid_until has passed; write it again")
        restored = replace(_unarchived(record, now), reinforced_at=now, **lifetime_of(record))
        restored = renewed(restored, context.policy, now)
        return Decision("applied", (Change("amended", restored),), restored, "restore")


def retimed(
    record: Record,
    by_id: Callable[[str], Record | None],
    policy: Policy,
    now: datetime,
    asked: Asked | None = None,
) -> Record:
    """The record with the expiry that it should have. `by_id` must know a finding's turn."""
    if record.intent == FINDING and record.origins and (turn := by_id(record.origins[0])):
        record = replace(record, **lifetime_of(retimed(turn, by_id, policy, now)))
        return _unarchived(record, now) if record.forgetting and not _has_ended(record, now) else record
    stamped = record.stamped_ttl is not None
    if stamped or (asked is not None and record.renewed_at is None):
        record = replace(record, **lifetime_of(record))
        if asked is not None:
            record = replace(record, ttl=asked.ttl, stated=asked.stated)
    timed = with_expiry(record, policy)
    if record.status != "expired" or is_withdrawn(record):
        return timed
    # What is in the archive stays there, unless only a stamped default had put it there.
    by_default = stamped and record.forgetting == "lifetime" and not _has_ended(timed, now)
    return _unarchived(timed, now) if by_default else record


def _has_ended(record: Record, now: datetime) -> bool:
    """A stamped `expires_at` may be a default that no longer applies, so it ends nothing."""
    return record.stamped_ttl is None and record.expires_at is not None and record.expires_at <= now


def _unarchived(record: Record, now: datetime) -> Record:
    status = "active" if record.true_until is None else "superseded"
    return replace(
        record, status=status, importance=record.full_importance, faded=None, mark=None, updated_at=now
    )
