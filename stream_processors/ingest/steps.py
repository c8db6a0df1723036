"""Turns an envelope's entries into steps: validated, encoded, and ready to be decided."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import orjson

from mnemolog.memory.commands import parse_command
from mnemolog.memory.commands.patch import PatchMemory
from mnemolog.memory.commands.review import Approve
from mnemolog.memory.guard.events import Screened, without_secrets
from mnemolog.memory.guard.trust import within_trust
from mnemolog.memory.state import Decision, State
from mnemolog.perception.perceive import perceive_all
from mnemolog.perception.perceived import Perceived
from mnemolog.perception.rules.ignoring import without_recalled
from mnemolog.schemas.envelope import Entry, UnreadableEnvelope, entry
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import Event, fingerprint
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import MAX_ID_CHARS, parse
from mnemolog.schemas.outcome import PREDATES_ERASURE
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.read_set import ReadSet
from mnemolog.sinks.postgres import rows
from mnemolog.stream_processors.ingest.unseal import Opened


@dataclass(slots=True)
class Step:
    opened: Opened
    event_hash: bytes
    body_hash: bytes
    context: EventContext
    op: str
    decide: Callable[[State], Decision]
    add_reads: Callable[[ReadSet], None] | None = None
    payload: bytes | None = None  # None where the content must not be kept
    session_id: str | None = None
    follows_origins: bool = False


class _Admitted(NamedTuple):
    """A valid event, less its secrets, whose text is yet to be read."""

    event: Event
    context: EventContext
    body_hash: bytes
    payload: bytes


def to_steps(opened: Opened, policy: Policy, now: datetime) -> tuple[list[Step], UnreadableEnvelope | None]:
    """The steps in order, and the fault of the first entry that gives none.

    Each stage takes all entries before the next begins, which keeps its tables in the processor's cache.
    """
    found: list[Step | _Admitted] = []
    fault = None
    for item in opened.entries:
        try:
            found.append(_admit(opened, item, policy, now))
        except UnreadableEnvelope as error:
            fault = fault or error
    perceived = iter(perceive_all([(one.event, one.context) for one in found if isinstance(one, _Admitted)]))
    return [one if isinstance(one, Step) else _screened(opened, one, next(perceived)) for one in found], fault


def _admit(opened: Opened, item: Entry, policy: Policy, now: datetime) -> Step | _Admitted:
    fields = item.event if item.command is None else item.command
    id = (fields or {}).get("id")
    if fields is None or not isinstance(id, str) or not 0 < len(id) <= MAX_ID_CHARS:
        raise UnreadableEnvelope("malformed", "an entry has no event with an id")
    seed = rows.event_hash(opened.subject, id)
    # A producer whose clock is ahead must not date a value so that it outranks all later ones.
    context = EventContext(opened.writer, policy, now, min(item.emitted_at, now), seed)
    try:
        return (_event if item.command is None else _command)(opened, fields, context)
    except InvalidRequest as error:
        return _refused(opened, orjson.dumps(fields), context, Decision("rejected", reason=str(error)))


def _event(opened: Opened, fields: dict[str, Any], context: EventContext) -> Step | _Admitted:
    subject = opened.subject
    event = parse(Event, fields)
    body = event.encode()
    happened = min(context.emitted_at, event.time or context.emitted_at)
    if subject.not_before is not None and happened < subject.not_before:
        return _refused(opened, body, context, Decision("erased", reason=PREDATES_ERASURE))
    try:
        event.refuse_future(context.now)
        if event.user_id != subject.user_id:
            raise InvalidRequest("user_id: is not the user that the envelope was sealed for")
    except InvalidRequest as error:
        return _refused(opened, body, context, Decision("rejected", reason=str(error)))
    # The hash stays that of the event as it was sent, so that a resend is known for one.
    body_hash = rows.body_hash(subject, fingerprint(body))
    kept = logged = without_secrets(event, context.policy.guard)
    if (
        kept.key is None
        and kept.type == "message"
        and (left := without_recalled(kept.text or "")) != kept.text
    ):
        logged = kept.model_copy(update={"text": left})  # an echo must not outlive the memory that it quotes
    payload = entry(body if logged is event else logged.encode(), context.emitted_at)
    return _Admitted(kept, context, body_hash, payload)


def _screened(opened: Opened, admitted: _Admitted, perceived: Perceived) -> Step:
    event, context, body_hash, payload = admitted
    screened = Screened.of(perceived, context)
    decide, add_reads = screened.decide, screened.add_reads
    return Step(
        opened, context.seed, body_hash, context, "event", decide, add_reads, payload, event.session_id
    )


def _command(opened: Opened, fields: dict[str, Any], context: EventContext) -> Step:
    command = parse_command(fields)
    body = command.encode()

    def decide(state: State) -> Decision:
        kept = command
        if isinstance(command, PatchMemory):
            kept = command.without_secrets(state, context.policy.guard)
            step.payload = entry(kept.encode(), context.emitted_at, "command")
        return within_trust(state, kept.decide(state, context), context)

    step = Step(
        opened,
        context.seed,
        rows.body_hash(opened.subject, fingerprint(body)),
        context,
        command.op,
        decide,
        partial(command.add_reads_on, context) if isinstance(command, Approve) else command.add_reads,
        entry(body, context.emitted_at, "command"),
        command.session,
        command.follows_origins,
    )
    return step


def _refused(opened: Opened, body: bytes, context: EventContext, decision: Decision) -> Step:
    body_hash = rows.body_hash(opened.subject, fingerprint(body))
    return Step(opened, context.seed, body_hash, context, "event", lambda _: decision)
