"""The decisions on a memory that waits for review."""

import dataclasses
import hashlib
from abc import abstractmethod
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any

import orjson
from msgspec.structs import replace
from pydantic import Field

from mnemolog.memory.commands.command import NOT_FOUND, Command
from mnemolog.memory.commands.patch import PatchMemory
from mnemolog.memory.decide import add_reads, decide_in_sight
from mnemolog.memory.guard.hold import Deferred
from mnemolog.memory.guard.trust import NOT_PERMITTED, OUTRANKED, outranking
from mnemolog.memory.lineage.removal import Removal
from mnemolog.memory.state import Decision, State
from mnemolog.perception.guard.verdicts import is_withheld
from mnemolog.perception.perceive import perceive
from mnemolog.schemas.access import SYSTEM
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import parse
from mnemolog.schemas.hold import HELD, STRICT_RULES, Hold
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import FINDING, OVERVIEW, Change, Record


class Review(Command):
    """A reviewer decides on memories of every visibility."""

    follows_origins = True  # a held memory may be deleted

    memory_id: HexId

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.add(self.memory_id)
        reads.descendants_of.add(self.memory_id)

    def decide(self, state: State, context: EventContext) -> Decision:
        record = state.by_id(self.memory_id)
        if not context.writer.may("administer"):
            return Decision("rejected", rule=NOT_PERMITTED, reason="a review needs an admin's key")
        if record is None:
            return Decision("rejected", rule=NOT_FOUND, reason="there is no such memory")
        if record.status not in HELD and not is_withheld(record, context.policy.guard):
            return Decision("conflict", (), record, f"{self.op}.conflict", "it does not wait for review")
        return self.apply(record, state, context)

    @abstractmethod
    def apply(self, held: Record, state: State, context: EventContext) -> Decision: ...


class Reject(Review):
    """It is deleted, so that no question about the past can bring it up."""

    op = "reject"

    def apply(self, held: Record, state: State, context: EventContext) -> Decision:
        return _removed(held, state, context, "review.rejected")


class NoteCheck(Review):
    """The model did not clear it, so it goes on waiting."""

    op = "note_check"

    check: Annotated[str, Field(max_length=64)]

    def apply(self, held: Record, state: State, context: EventContext) -> Decision:
        return _amended(held, context.now, check=self.check)


class Approve(Review):
    """It repeats what the held memory asks for, since what to load is settled before anything is read."""

    op = "approve"

    key: str | None = None
    against: tuple[HexId, ...] = ()
    deferred: dict[str, Any] | None = None
    session_id: str | None = None
    expected: HexId | None = None  # the `digest_of` the decision that the reviewer was shown

    @classmethod
    def of(cls, held: Record, **fields: Any) -> "Approve":
        hold = held.hold or Hold(rule="", reason="")
        asked = {"key": hold.key, "against": hold.against, "deferred": hold.deferred}
        return cls(memory_id=held.id, session_id=held.session_id, **asked, **fields)

    @property
    def session(self) -> str | None:
        return self.session_id

    def encode(self) -> bytes:
        """With no limit of its own: an event of the largest size must fit inside."""
        return orjson.dumps(self.model_dump(mode="json") | {"op": self.op}, option=orjson.OPT_SORT_KEYS)

    def add_reads_on(self, context: EventContext, reads: ReadSet) -> None:
        self.add_reads(reads)
        reads.ids.update(self.against)
        reads.keys.update([self.key] if self.key else [])
        if self._write and self._write.event:
            add_reads(
                reads, perceive(parse(Event, self._write.event), _original_context(self._write, context))
            )
        elif self._write:
            parse(PatchMemory, self._write.patch).add_reads_on(_original_context(self._write, context), reads)

    def decide(self, state: State, context: EventContext) -> Decision:
        decision = super().decide(state, context)
        if decision.status == "applied" and self.expected not in (None, digest_of(decision)):
            reason = "approving it would now change something else than was shown"
            return Decision("conflict", (), state.by_id(self.memory_id), "approve.conflict", reason)
        return decision

    def apply(self, held: Record, state: State, context: EventContext) -> Decision:
        by_model = context.writer.id == SYSTEM
        if by_model and not (held.hold and held.hold.rule.startswith(STRICT_RULES)):
            return Decision("rejected", rule=NOT_PERMITTED, reason="a model clears only the strict lane")
        if self._write is None:
            return _take_effect(held, state, context)
        then = _original_context(self._write, context)
        if self._write.event:
            decision = decide_in_sight(state, perceive(parse(Event, self._write.event), then), then)
        else:
            decision = parse(PatchMemory, self._write.patch).decide_unguarded(state, then)
        if decision.status != "applied":
            reason = f"it can no longer be applied ({decision.reason or decision.rule}), so reject it"
            return Decision("conflict", (), held, "approve.conflict", reason)
        if by_model and (against := outranking(state, decision, held.source, then)):
            ids = tuple(record.id for record in against)
            return _amended(held, context.now, rule=OUTRANKED.rule, reason=OUTRANKED.reason, against=ids)
        return _in_place_of(held, decision, state, context)

    @cached_property
    def _write(self) -> Deferred | None:
        return None if self.deferred is None else parse(Deferred, self.deferred)


def shown_changes(decision: Decision) -> list[Change]:
    """Findings and overviews only follow their sources."""
    return [change for change in decision.changes if change.record.intent not in (FINDING, OVERVIEW)]


def digest_of(decision: Decision) -> str:
    """Equal for decisions that do the same to the same versions. It covers no text."""
    done = sorted({(c.record.id, c.action, c.record.version) for c in shown_changes(decision)})
    return hashlib.blake2b(orjson.dumps(done), digest_size=16).hexdigest()


def _original_context(write: Deferred, context: EventContext) -> EventContext:
    """The write is its writer's and keeps its date, so it yields to a later value of its key."""
    seed = bytes.fromhex(write.seed)
    return dataclasses.replace(context, writer=write.writer, emitted_at=write.emitted_at, seed=seed)


def _in_place_of(held: Record, decision: Decision, state: State, context: EventContext) -> Decision:
    """The first memory that the write creates has the held one's id, and takes its place and number."""
    first = next((change.record for change in decision.changes if change.record.id == held.id), None)

    def placed(record: Record) -> Record:
        if record.event_id == held.event_id:
            record = replace(record, approved_by=context.writer.agent)
        if record.id == held.id:
            return replace(record, number=held.number, created_at=held.created_at)
        return replace(record, number=record.number - 1) if first and record.number > first.number else record

    changes = tuple(
        Change("amended" if change.record is first else change.action, placed(change.record))
        for change in decision.changes
    )
    approved = Decision("applied", changes, decision.main and placed(decision.main), "review.approved")
    return approved if first else _and_removed(approved, held, state, context)


def _take_effect(held: Record, state: State, context: EventContext) -> Decision:
    """For a memory that is complete as it stands: a processor's proposal, or one withheld on read."""
    hold, now = held.hold or Hold(rule="", reason=""), context.now
    current = state.by_key(held.scope, hold.key) if hold.key and not hold.notice else None
    changes = [
        Change("superseded", replace(old, status="superseded", true_until=max(now, old.time), updated_at=now))
        for id in hold.against
        if (old := state.by_id(id)) and old.status == "active" and old is not current
    ]
    if hold.notice:
        return _and_removed(
            Decision("applied", tuple(changes), None, "review.approved"), held, state, context
        )
    status = "active" if held.status in HELD else held.status
    record = replace(
        held,
        status=status,
        key=hold.key or held.key,
        hold=None,
        approved_by=context.writer.agent,
        updated_at=now,
    )
    if current is None:
        return Decision("applied", (*changes, Change("amended", record)), record, "review.approved")
    identity = {"id": current.id, "number": current.number, "created_at": current.created_at}
    begins = max(record.time, current.true_from or current.time)
    record = replace(record, version=current.version + 1, true_from=begins, **identity)
    approved = Decision("applied", (*changes, Change("updated", record)), record, "review.approved")
    return _and_removed(approved, held, state, context)


def _amended(held: Record, now: datetime, **fields: Any) -> Decision:
    if held.hold is None:
        return Decision("ignored", (), held)
    hold = replace(held.hold, **fields)
    record = replace(held, hold=hold, rule=hold.rule, updated_at=now)
    return Decision("pending", (Change("amended", record),), record, hold.rule, hold.reason)


def _removed(held: Record, state: State, context: EventContext, rule: str) -> Decision:
    removal = Removal(state, context.policy, context.now)
    removal.delete(held)
    return removal.decision(held.id, rule)


def _and_removed(decision: Decision, held: Record, state: State, context: EventContext) -> Decision:
    removed = _removed(held, state, context, "")
    return dataclasses.replace(decision, changes=decision.changes + removed.changes, redacts=removed.redacts)
