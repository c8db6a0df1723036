"""Plans a rollback: from memories' histories to the state that each goes back to. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from mnemolog.memory.commands.rollback import ROLLBACK, Undo, restored
from mnemolog.memory.lineage.sources import is_withdrawn
from mnemolog.schemas.access import SYSTEM
from mnemolog.schemas.record import VERSION_ACTIONS, Authored, Change, Record

Unwanted = Callable[[Authored], bool]


@dataclass(frozen=True, slots=True)
class Planned:
    current: Record
    undo: Undo | None = None  # None if the memory is kept as it is, for `reason`
    target: Record | None = None  # None if it is withdrawn
    reason: str | None = None


def recorded_since(since: datetime, agent: str | None = None) -> Unwanted:
    """Expiry and decay follow the clock, and would only come again."""

    def unwanted(change: Authored) -> bool:
        if change.recorded_at < since:
            return False
        if agent is not None:
            return change.agent == agent
        return change.agent != SYSTEM or change.action not in ("expired", "amended", "reinforced")

    return unwanted


def plan(histories: Mapping[str, Sequence[Authored]], unwanted: Unwanted) -> list[Planned]:
    """What was inferred from a memory that is withdrawn goes with it."""
    gone: set[str] = set()

    def doomed(change: Authored) -> bool:
        record = change.record
        derived = record is not None and record.inferred and not gone.isdisjoint(record.origins)
        return unwanted(change) or (derived and change.op != ROLLBACK)

    while True:
        found = [planned for history in histories.values() if (planned := _plan_one(history, doomed))]
        withdrawn = {each.current.id for each in found if each.undo and each.target is None}
        if withdrawn <= gone:
            return sorted(found, key=lambda each: each.current.number)
        gone |= withdrawn


def at_version(history: Sequence[Authored], version: int) -> Authored | None:
    """The last state in which that version stood, as its history shows it. None if there is no such."""
    found = [change for change in history if change.record and change.record.version == version]
    late = [change for change in found if change.action == "backfilled"]
    standing = [change for change in found if change.action not in ("superseded", "expired", "deleted")]
    return next(reversed(late or standing), None)


def plan_return(history: Sequence[Authored], base: Authored | None) -> Planned | None:
    """None if the memory is there already, or deleted: no rollback undoes a deletion."""
    last = history[-1]
    current = last.record
    if current is None or current.status == "deleted":
        return None
    if base is None or base.record is None:
        if current.hold is not None and current.status != "active":
            return Planned(current, reason="it is held for review, and no recall returns it")
        undo = Undo(memory_id=current.id, last_seq=last.seq, to_seq=None)
        return None if is_withdrawn(current) else Planned(current, undo)
    target = restored(current, Change(base.action, base.record), current.updated_at)
    # A rollback works out `expires_at` again, by today's policy.
    unversioned = {name: getattr(current, name) for name in ("version", "rule", "undone", "expires_at")}
    same = replace(target, **unversioned) == current
    if same and (current.version == base.record.version or current.rule == ROLLBACK):
        return None
    if base.record.key not in (None, current.key):
        return Planned(current, reason="it has given up its key, which another memory may hold")
    return Planned(current, Undo(memory_id=current.id, last_seq=last.seq, to_seq=base.seq), base.record)


def _plan_one(history: Sequence[Authored], unwanted: Unwanted) -> Planned | None:
    base: Authored | None = None  # the last state that owes nothing to an unwanted change
    values: set[str] = set()  # the events behind the unwanted values
    tainted = overruled = False
    for change in history:
        record = change.record
        if change.action == "backfilled":
            continue
        if unwanted(change) and not change.deleting:
            tainted = True
            if record and change.action in VERSION_ACTIONS:
                values.add(record.event_id)
        elif not tainted:
            base = change
        elif record and _stands_alone(change, record, base, values):
            base, tainted, overruled = change, False, change.op != ROLLBACK
    current = history[-1].record
    if tainted:
        return plan_return(history, base)
    if overruled and current and current.status != "deleted":
        return Planned(current, reason="another writer has since set or confirmed it")
    return None


def _stands_alone(change: Authored, record: Record, base: Authored | None, values: set[str]) -> bool:
    """Whether a wanted change, made over unwanted ones, would have left the same without them."""
    if change.action in VERSION_ACTIONS:
        return record.event_id not in values
    if change.action == "reinforced":
        return change.op == "event"  # someone else has said the same; mere use is no such word
    before = base.record if base else None
    return change.action == "superseded" and before is not None and before.event_id == record.event_id
