"""The second half of the write path: lock, refuse what an erasure bars, decide and append."""

from collections.abc import Callable, Sequence
from datetime import datetime

import orjson

from mnemolog.compliance.append import append, outcome_of
from mnemolog.memory.state import Decision, State
from mnemolog.memory.step import Step
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.log import NewEntry
from mnemolog.sinks.postgres.removals import Barrier, read_barriers
from mnemolog.sinks.postgres.subjects import lock_subjects

_ERASED = Decision("erased", reason="it is from before its session, or its agent's writes, were erased")
# A deletion that the agent asked for must still take effect.
_NEVER_BARRED = ("delete",)


def commit_steps(
    connection: Connection, steps: Sequence[Step], pause: Callable[[], None] = lambda: None
) -> list[str]:
    """Inside the caller's transaction. Gives the status of each entry that it appended.

    `pause` is called before each decision.
    """
    tenants = {step.subject.id: step.subject.tenant for step in steps}
    # 1. Lock. From here on no other worker decides for these subjects, and no fence can go up.
    locked = lock_subjects(connection, tenants)
    # 2. Read the barriers under the lock, so that an erasure either finds these steps' rows or bars them.
    if barriers := read_barriers(connection, tenants):
        steps = [s.refused(_ERASED) if any(_bars(barrier, s) for barrier in barriers) else s for s in steps]
    # 3. Decide and append.
    writes = [_StepWrite(step, pause) for step in steps]
    return [entry.outcome["status"] for entry in append(connection, locked, writes)]


class _StepWrite:
    __slots__ = ("add_reads", "event_hash", "follows_origins", "pause", "step", "subject")

    def __init__(self, step: Step, pause: Callable[[], None]) -> None:
        self.step, self.subject, self.event_hash = step, step.subject, step.event_hash
        self.follows_origins, self.add_reads, self.pause = step.follows_origins, step.add_reads, pause

    def decide(self, state: State) -> NewEntry:
        self.pause()
        return _entry(self.step, self.step.decide(state))


def _entry(step: Step, decision: Decision) -> NewEntry:
    unused = step.op == "event" and decision.status == "ignored"
    return NewEntry(
        step.event_hash,
        step.body_hash,
        step.context.writer,
        step.op,
        step.context.now,
        # What was refused or ignored is in no memory's history, so no deletion would reach it.
        None if decision.status in ("rejected", "conflict") or unused else step.payload,
        step.session_id,
        outcome_of(decision) | ({"redacted": step.redacted} if step.redacted else {}),
        decision.changes,
        decision.redacts,
    )


def _bars(barrier: Barrier, step: Step) -> bool:
    subject, context = step.subject, step.context
    if barrier.tenant != subject.tenant or barrier.subject not in (None, subject.id):
        return False
    if step.payload is None or step.op in _NEVER_BARRED:
        return False
    if barrier.agent is not None:
        return context.writer.agent == barrier.agent and context.emitted_at < barrier.before
    if rows.session_hash(subject, step.session_id) != barrier.session_hash:
        return False
    # As for a user: a second import of the old conversation is emitted now, and dated then.
    dated = (orjson.loads(step.payload).get("event") or {}).get("time")
    return (
        min(context.emitted_at, datetime.fromisoformat(dated) if dated else context.emitted_at)
        < barrier.before
    )
