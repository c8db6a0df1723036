"""Refuses the late events of a conversation session that was deleted, or of an agent whose writes were."""

from collections.abc import Sequence
from datetime import datetime

import orjson

from mnemolog.memory.state import Decision
from mnemolog.memory.step import Step
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.removals import Barrier, read_barriers

_ERASED = Decision("erased", reason="it is from before its session, or its agent's writes, were erased")
# A deletion that the agent asked for must still take effect.
_NEVER_BARRED = ("delete",)


def bar(connection: Connection, steps: Sequence[Step]) -> Sequence[Step]:
    """The caller holds the subjects' locks, so a deletion either finds these steps' rows or bars them."""
    barriers = read_barriers(connection, {step.subject.id: step.subject.tenant for step in steps})
    if not barriers:
        return steps
    return [
        step.refused(_ERASED) if any(_stops(barrier, step) for barrier in barriers) else step
        for step in steps
    ]


def _stops(barrier: Barrier, step: Step) -> bool:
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
