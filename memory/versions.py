"""How a keyed memory takes a new value or loses its value, whoever made the key."""

from datetime import datetime

from msgspec.structs import replace

from mnemolog.memory.draft import Draft, true_since
from mnemolog.schemas.record import Record


def last_word(record: Record) -> datetime:
    """The time of the latest event that spoke about this memory. Anything older is late."""
    return max(true_since(record), record.true_until or record.time, record.confirmed_at or record.time)


def is_late(draft: Draft, current: Record) -> bool:
    return draft.perceived.time < last_word(current)


def advance(draft: Draft, current: Record, successor: Record) -> Record:
    """Make `successor` the current value, even if it is dated before the one it replaces."""
    if is_late(draft, current):
        successor = replace(successor, true_from=last_word(current))
    return draft.succeed("updated", current, successor)


def backfill(draft: Draft, current: Record, late: Record) -> Record:
    """Put a late value into the history, and leave the current one alone."""
    draft.succeed("backfilled", current, replace(late, status="superseded"))
    return draft.change("amended", current, version=current.version + 1)


def retract(
    draft: Draft, current: Record, rule: str, *, forced: bool = False, by: str | None = None
) -> Record:
    """The value stays in the record, as what was true until now. `by` is the turn that says so."""
    event, time = draft.event, draft.perceived.time
    ended = replace(
        current,
        status="superseded",
        true_until=max(time, last_word(current)),
        event_id=event.id,
        agent_id=draft.context.writer.agent,
        rule=rule,
        links=(by,) if by else (),
    )
    if is_late(draft, current) and not forced:
        # An entry that begins and ends at once: from then on, the key had no value.
        return backfill(draft, current, replace(ended, time=time, true_from=None, true_until=time))
    return draft.succeed("retracted", current, ended)
