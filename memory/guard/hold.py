"""Turns a write into a memory that waits for review, and keeps what its approval needs."""

import hashlib
from collections.abc import Sequence
from typing import Any

import orjson
from msgspec.structs import replace
from pydantic import Field

from mnemolog.memory.draft import with_support
from mnemolog.memory.state import Decision, State
from mnemolog.perception.guard.verdicts import Concern
from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import Moment
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import Request
from mnemolog.schemas.hold import HELD, Hold
from mnemolog.schemas.record import Change, Record


class Deferred(Request):
    """An event or a patch, with the circumstances in which it came."""

    writer: Credential
    emitted_at: Moment
    seed: str = Field(description="In hex. The held memory has the first id that it gives.")
    event: dict[str, Any] | None = None
    patch: dict[str, Any] | None = None


def repeat_key_of(agent: str, fields: dict[str, Any]) -> str:
    """Equal for one agent's writes that ask for the same, so that a repeat does not lengthen the queue."""
    asked = {name: value for name, value in fields.items() if name not in ("id", "time")}
    return "held:" + hashlib.sha256(orjson.dumps([agent, asked], option=orjson.OPT_SORT_KEYS)).hexdigest()


def hold(
    state: State,
    context: EventContext,
    concern: Concern,
    asked: Record,
    against: Sequence[Record],
    **write: dict[str, Any],
) -> Decision:
    """`asked` shows what the write says. `write` is its `event` or its `patch`."""
    ids = tuple(record.id for record in against)
    earlier = state.by_repeat_key(asked.scope, asked.repeat_key) if asked.repeat_key else None
    waiting = earlier.hold.deferred if earlier and earlier.hold and earlier.status in HELD else None
    deferred = {
        "writer": context.writer.model_dump(mode="json", exclude={"user_hash", "revoked_offsets"}),
        "emitted_at": context.emitted_at.isoformat(),
        "seed": waiting["seed"] if waiting else context.seed.hex(),
        **write,
    }
    record = replace(
        asked,
        id=context.memory_id(0),
        number=state.last_number + 1,
        status=concern.status,
        key=None,
        links=ids,
        rule=concern.rule,
        hold=Hold(rule=concern.rule, reason=concern.reason, key=asked.key, against=ids, deferred=deferred),
    )
    change = Change("created", record)
    if earlier and earlier.hold and record.hold and waiting:
        record = replace(
            record,
            id=earlier.id,
            number=earlier.number,
            created_at=earlier.created_at,
            sources=with_support(earlier.sources, record.sources),
            reinforcements=earlier.reinforcements + 1,
            # A repeat does not get the model to think again.
            hold=replace(record.hold, check=earlier.hold.check),
        )
        change = Change("reinforced", record)
    return Decision(concern.status, (change,), record, concern.rule, f"it waits for review: {concern.reason}")
