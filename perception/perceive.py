"""All analysis of an event's text. It looks at no state."""

from collections.abc import Sequence
from datetime import datetime
from typing import get_args
from zoneinfo import ZoneInfo

import orjson

from mnemolog.perception.classifier import models
from mnemolog.perception.guard.redaction import redact
from mnemolog.perception.guard.rulebook import rulebook
from mnemolog.perception.lexicon import lexicon, shapes
from mnemolog.perception.lexicon.notions import notions
from mnemolog.perception.perceived import Language, Part, Perceived
from mnemolog.perception.rules.ignoring import ignoring_rule, without_recalled
from mnemolog.perception.rules.parts import described, read_part
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.splitting import PART_BYTES, split
from mnemolog.perception.rules.tenant import TenantWords, tenant_words
from mnemolog.perception.rules.wording import wording_of
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST, Source
from mnemolog.schemas.record import scope_of

ROLE_SOURCES: dict[str | None, Source] = {"assistant": "inference", "tool": "tool"}


def warm_up() -> None:
    """Compile the patterns now, so that no event waits for them."""
    rulebook()
    redact("", ())
    shapes()
    models()
    for language in get_args(Language):
        lexicon(language).compile_all()
        notions(language)


def perceive(event: Event, context: EventContext) -> Perceived:
    return perceive_all([(event, context)])[0]


def perceive_all(events: Sequence[tuple[Event, EventContext]]) -> list[Perceived]:
    """Stage by stage, since the tables of one stage fit the processor's cache and those of all do not."""
    found = [_attributed(event, context) for event, context in events]
    scanned = [_pieces(event) for event, _ in events]
    for perceived, pieces, (event, context) in zip(found, scanned, events, strict=True):
        policy = context.policy.perception
        zone = event.timezone or policy.timezone
        local = perceived.time.astimezone(ZoneInfo(zone)) if zone else perceived.time
        if event.key is not None:
            perceived.parts = (_keyed_part(event, tenant_words(policy), local),)
        else:
            _read_talk(perceived, pieces, tenant_words(policy), local)
    for perceived, pieces in zip(found, scanned, strict=True):
        for part, (_, passage) in zip(perceived.parts, pieces, strict=False):
            part.wording = None if part.assent else wording_of(passage, perceived.event, part)
    return found


def _attributed(event: Event, context: EventContext) -> Perceived:
    writer = context.writer
    scope = scope_of(event.visibility, writer.agent, tuple(event.shared_with or ()))
    source = event.source or ROLE_SOURCES.get(event.role, "user")
    perceived = Perceived(event, scope, event.time or context.emitted_at, source)
    if TRUST[source] > TRUST[writer.trust]:
        perceived.source = writer.trust
        if event.source is not None:
            perceived.rejected = (
                f"source: {source} is more trusted than this API key, which is {writer.trust}"
            )
    return perceived


def _pieces(event: Event) -> list[tuple[str, Passage]]:
    """Those of a turn's text. A keyed fact and a system prompt have none."""
    raw, said = event.type == "message", event.text or ""
    if event.key is not None or (raw and event.role == "system"):
        return []
    pieces = split(without_recalled(said) if raw else said)
    return [(piece, Passage(piece)) for piece in pieces if not piece.isspace()]


def _keyed_part(event: Event, tenant: TenantWords, local: datetime) -> Part:
    """The caller has said what the fact is, so its text is kept whole and no other fact is drawn from it."""
    if event.text:
        return described(event.text, Passage(event.text[:PART_BYTES]), event, tenant, local)[0]
    value = event.value if isinstance(event.value, str) else orjson.dumps(event.value).decode()
    entities = tuple(event.entities or ())
    return Part(f"{event.key}: {value}", entities=entities, intent=event.intent, urgency=event.urgency or 1)


def _read_talk(
    perceived: Perceived, pieces: list[tuple[str, Passage]], tenant: TenantWords, local: datetime
) -> None:
    event = perceived.event
    raw = event.type == "message"
    if not pieces:
        perceived.ignored = "ignored.system" if raw and event.role == "system" else "ignored.echo"
        return
    first, assent = pieces[0][1], False
    if raw:
        fired = next((rule for rule, _ in tenant.fired(first.text) if rule.type or rule.key), None)
        if fired is not None and fired.type == "ignored":
            perceived.ignored = f"tenant:{fired.name}"
        elif fired is None and (rule := ignoring_rule(first, alone=len(pieces) == 1)):
            assent = rule == "ignored.filler" and first.lexicon["answers"].search(first.text) is not None
            whole = without_recalled(event.text or "") is event.text
            perceived.ignored = None if assent else rule if whole else "ignored.echo"
    if assent:
        text = without_recalled(event.text or "")
        perceived.parts = (Part(text, first.lexicon.language, intent=event.intent or "answer", assent=True),)
    elif perceived.ignored is None:
        perceived.parts = tuple(read_part(piece, passage, event, tenant, local) for piece, passage in pieces)
