"""Task state, which is working memory by key, and passing state, which is no memory at all."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from mnemolog.memory.commands.distil import EndSession
from mnemolog.perception.guard.redaction import redact_json
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import NotFound, NotYetApproved
from mnemolog.schemas.fields import parse
from mnemolog.schemas.hold import HELD
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.reads import ClearTaskState, MemoriesQuery, TaskStateQuery
from mnemolog.schemas.writes import (
    DEFAULT_WAIT_SECONDS,
    SessionRequest,
    SessionState,
    SessionStateRequest,
    TaskStateRequest,
)
from mnemolog.service import reads
from mnemolog.service.context import Context, Reader, Wired, Writer
from mnemolog.service.routes.memories import Idempotency, with_etag
from mnemolog.service.writes import took_effect
from mnemolog.sinks.postgres.reviews import newest_held

router = APIRouter(prefix="/v1", tags=["State"])

HANDOFF = "handoff"
_HELD_LOOKED_AT = 200  # a user's newest


@router.get("/state", response_model=Memory)
def get_state(query: Annotated[TaskStateQuery, Query()], reader: Reader, context: Wired) -> Response:
    """The task state under a key. `held_writes` names later writes to it that wait for a review."""
    key = _key(query.key, query.session_id)
    wanted = parse(MemoriesQuery, {"user_id": query.user_id, "key": key})
    found = reads.list_memories(context.stores, reader, wanted).memories
    memory = next((memory for memory in found if memory.visibility == "user"), None)
    held = _held_writes(context, reader.tenant, query.user_id, key, memory)
    if memory is None and held:
        raise NotYetApproved(
            f"There is no state under this key yet: a write waits for a review as {held[0]}."
        )
    if memory is None:
        raise NotFound("There is no state under this key.")
    memory = memory.model_copy(update={"held_writes": held})
    context.audit.saw(reader, "state", [memory], query)
    return with_etag(memory)


@router.put("/state", response_model=Memory)
async def put_state(
    request: TaskStateRequest, writer: Writer, context: Wired, idempotency_key: Idempotency = None
) -> Response:
    """Set task state. It lasts `ttl` seconds, and stays out of long-term search. 202: it waits for review."""
    fields = request.model_dump(include={"value", "ttl", "expected_version"})
    outcome = await _write(context, writer, request, idempotency_key, fields)
    subject = await asyncio.to_thread(reads.owner_of, context.stores, writer, outcome.memory_id or "")
    memory = await asyncio.to_thread(reads.left_by, context.stores, subject, outcome)
    if outcome.status in HELD:
        return Response(memory.model_dump_json(), 202, media_type="application/json")
    return with_etag(memory)


@router.delete("/state", status_code=204)
async def clear_state(
    query: Annotated[ClearTaskState, Query()],
    writer: Writer,
    context: Wired,
    idempotency_key: Idempotency = None,
) -> Response:
    """End the task state under a key. Its history stays. 202: the change waits for review."""
    fields = {"retract": True, "expected_version": query.expected_version}
    outcome = await _write(context, writer, query, idempotency_key, fields)
    return Response(status_code=202 if outcome.status in HELD else 204)


@router.get("/session-state")
def get_session_state(
    query: Annotated[SessionRequest, Query()], reader: Reader, context: Wired
) -> SessionState:
    """A conversation session's passing state, such as the user's mood. It is empty if none is set."""
    subject = context.stores.keyring.subjects.find(reader.tenant, query.user_id)
    return SessionState(state=context.session_state.get(subject, query.session_id) if subject else {})


@router.put("/session-state")
def put_session_state(request: SessionStateRequest, writer: Writer, context: Wired) -> SessionState:
    """Replace the passing state. It lives sealed in Valkey until the session ends, and is never logged."""
    subjects = context.stores.keyring.subjects
    [subject] = subjects.ensure(writer.tenant, [request.user_id])
    state = redact_json(request.state, context.stores.policies.get(writer.tenant).guard.redact)
    with context.stores.in_flight.writing("cache", [subject.id]):
        # Under the lock: an erasure that begins after this look waits for the write.
        if not subjects.is_erased(subject.id):
            context.session_state.put(subject, request.session_id, state)
    return SessionState(state=state)


@router.delete("/session-state", status_code=204)
def clear_session_state(query: Annotated[SessionRequest, Query()], writer: Writer, context: Wired) -> None:
    """Drop the passing state."""
    if subject := context.stores.keyring.subjects.find(writer.tenant, query.user_id):
        context.session_state.drop(subject, query.session_id)


@router.post("/sessions/end")
async def end_session(request: SessionRequest, writer: Writer, context: Wired) -> Outcome:
    """End a conversation session: its passing state goes, and distillation need not wait for more."""
    subject = await asyncio.to_thread(context.stores.keyring.subjects.find, writer.tenant, request.user_id)
    if subject is None:
        return Outcome(id=None, status="ignored", reason="the user has no events")
    await asyncio.to_thread(context.session_state.drop, subject, request.session_id)
    return await context.writes.command(writer, subject, EndSession(session_id=request.session_id))


async def _write(
    context: Context,
    writer: Credential,
    place: TaskStateQuery | TaskStateRequest,
    id: str | None,
    fields: dict[str, Any],
) -> Outcome:
    event = {"user_id": place.user_id, "session_id": place.session_id, "kind": "working", **fields}
    event |= {"key": _key(place.key, place.session_id)} | ({"id": id} if id else {})
    [outcome] = await context.writes.events(writer, [event], DEFAULT_WAIT_SECONDS)
    return took_effect(outcome)


def _held_writes(context: Context, tenant: str, user_id: str, key: str, current: Memory | None) -> list[str]:
    """Newest first. One that a later value has overtaken would only join the history."""
    if (subject := context.stores.keyring.subjects.find(tenant, user_id)) is None:
        return []
    with context.stores.database.connection() as connection:
        held = newest_held(connection, subject, _HELD_LOOKED_AT)
    return [
        record.id
        for record in held
        if record.hold and record.hold.key == key and record.visibility == "user"
        if current is None or record.time >= current.time
    ]


def _key(name: str, session_id: str | None) -> str:
    """The hand-off note is for the next agent, whatever its session."""
    if session_id is None or name == HANDOFF:
        return f"state/{name}"
    return f"session-state/{len(session_id)}/{session_id}/{name}"
