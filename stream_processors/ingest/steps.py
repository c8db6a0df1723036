"""The first half of the write path: validate, redact, perceive, screen. Deciding and committing follow."""

from datetime import datetime, timedelta
from typing import Any

import orjson

from mnemolog.memory.commands import parse_command
from mnemolog.memory.state import Decision
from mnemolog.memory.step import Step
from mnemolog.perception.guard.redaction import Redactor
from mnemolog.perception.guard.verdicts import screen
from mnemolog.perception.perceive import perceiving
from mnemolog.perception.rules.parts import without_recalled
from mnemolog.perception.stages import Staged
from mnemolog.schemas.envelope import Entry, UnreadableEnvelope, entry
from mnemolog.schemas.errors import InvalidRequest, NotPermitted
from mnemolog.schemas.event import Event, fingerprint
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import parse
from mnemolog.schemas.outcome import PREDATES_ERASURE
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.stream_processors.ingest.unseal import Opened


def to_steps(
    opened: Opened, policy: Policy, now: datetime, waited: timedelta = timedelta()
) -> tuple[list[Staged[Step]], UnreadableEnvelope | None]:
    """The work for each step, and a fault if an entry gives none. `waited` is the record's time in Kafka."""
    subject, works, fault, arrived = opened.subject, [], None, now - waited
    for item in opened.entries:
        if (id := item.id) is None:
            fault = UnreadableEnvelope("malformed", "an entry has no event with an id")
            continue
        # A producer whose clock is ahead must not date a value so that it outranks all later ones.
        emitted_at = min(item.emitted_at, arrived)
        seed = rows.event_hash(subject, id)
        context = EventContext(opened.writer, policy, now, emitted_at, seed, subject.user_id)
        works.append(_step(subject, item, context, arrived))
    return works, fault


def _step(subject: Subject, item: Entry, context: EventContext, arrived: datetime) -> Staged[Step]:
    try:
        if item.command is None:
            return (yield from _event_step(subject, item.fields, context, arrived))
        return _command_step(subject, item.fields, context)
    except InvalidRequest as error:
        rejected = Decision("rejected", reason=str(error))
        return Step(subject, context, _body_hash(subject, orjson.dumps(item.fields)), rejected)


def _event_step(
    subject: Subject, fields: dict[str, Any], context: EventContext, arrived: datetime
) -> Staged[Step]:
    sent = parse(Event, fields)
    body = sent.encode()
    body_hash = _body_hash(subject, body)
    if refusal := _refusal(subject, sent, context):
        return Step(subject, context, body_hash, refusal)
    yield
    redactor = Redactor(context.policy.guard.redact)
    event = redactor.event(sent)
    logged = _without_echo(event)
    payload = entry(body if logged is sent else logged.encode(), context.emitted_at)
    yield
    perceived = yield from perceiving(_not_ahead(event, context, arrived), context)
    yield
    concern = screen(perceived, context.policy.guard)
    return Step(subject, context, body_hash, perceived, payload, concern, redactor.removed)


def _command_step(subject: Subject, fields: dict[str, Any], context: EventContext) -> Step:
    command = parse_command(fields)
    body = command.encode()
    payload = entry(body, context.emitted_at, "command")
    return Step(subject, context, _body_hash(subject, body), command, payload)


def _refusal(subject: Subject, event: Event, context: EventContext) -> Decision | None:
    """A record need not have come through the service, so its checks are made here too."""
    happened = min(context.emitted_at, event.time or context.emitted_at)
    if subject.not_before is not None and happened < subject.not_before:
        return Decision("erased", reason=PREDATES_ERASURE)
    if event.user_id != subject.user_id:
        return Decision("rejected", reason="user_id: is not the user that the envelope was sealed for")
    try:
        event.refuse_future(context.now)
        context.writer.check_may_write_for(event.user_id)
    except (InvalidRequest, NotPermitted) as error:
        return Decision("rejected", reason=str(error))
    return None


def _not_ahead(event: Event, context: EventContext, arrived: datetime) -> Event:
    """A time after the event's arrival is a fast clock's. It would make every later value look late."""
    if event.time is None or event.time <= arrived:
        return event
    return event.model_copy(update={"time": context.emitted_at.astimezone(event.time.tzinfo)})


def _without_echo(event: Event) -> Event:
    """Recalled context that a turn repeats must not outlive, in the log, the memory that it quotes."""
    if event.key is not None or event.type != "message":
        return event
    text = without_recalled(event.text or "")
    return event if text == event.text else event.model_copy(update={"text": text})


def _body_hash(subject: Subject, body: bytes) -> bytes:
    return rows.body_hash(subject, fingerprint(body))
