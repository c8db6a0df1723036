"""All analysis of an event's text. It looks at no state."""

from collections.abc import Sequence
from datetime import datetime
from typing import get_args
from zoneinfo import ZoneInfo

import orjson

from mnemolog.perception.guard.redaction import redact
from mnemolog.perception.guard.rulebook import rulebook
from mnemolog.perception.lexicon import lexicon, shapes
from mnemolog.perception.perceived import Claim, Language, Part, Perceived
from mnemolog.perception.quotations import code_spans, compile_signs, foreign_spans
from mnemolog.perception.rules.entities import entities_in
from mnemolog.perception.rules.facts import claims_in
from mnemolog.perception.rules.parts import described, ignoring_rule, read_part, without_recalled
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.persons import is_personal, voice_of
from mnemolog.perception.rules.tenant import TenantWords, tenant_words
from mnemolog.perception.sentences import PART_BYTES, split
from mnemolog.perception.stages import Staged, alone
from mnemolog.perception.tool_results import field_claims, parse_json
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import TRUST, Source
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.policy.perception import PerceptionPolicy
from mnemolog.schemas.record import Record, scope_of

ROLE_SOURCES: dict[str | None, Source] = {"assistant": "inference", "tool": "tool"}


def warm_up() -> None:
    """Compile the patterns now, so that no event waits for them."""
    rulebook()
    redact("", ())
    shapes()
    compile_signs()
    for language in get_args(Language):
        lexicon(language).compile_all()


def perceive(event: Event, context: EventContext) -> Perceived:
    return alone(perceiving(event, context))


def perceiving(event: Event, context: EventContext) -> Staged[Perceived]:
    perceived, policy = _attributed(event, context), context.policy.perception
    zone = event.timezone or policy.timezone
    local = perceived.time.astimezone(ZoneInfo(zone)) if zone else perceived.time
    if event.key is not None:
        perceived.parts = (_keyed_part(event, tenant_words(policy), local),)
    else:
        yield from _read_talk(perceived, tenant_words(policy), local)
    return perceived


def claims_of_turn(turn: Record, text: str, policy: Policy, *, is_user: bool) -> list[Claim]:
    """What the speaker of a stored turn claims with these words of it."""
    event = Event.model_construct(
        role=turn.role, speaker=turn.speaker, user_id=turn.speaker if is_user else None
    )
    return claims_of(text, event, policy.perception)


def claims_of(text: str, event: Event, policy: PerceptionPolicy) -> list[Claim]:
    """What the speaker of this event would claim with these words."""
    passage, tenant = Passage(text, foreign_spans(text)), tenant_words(policy)
    entities = entities_in(passage, tenant.entities(passage.text))
    return claims_in(passage, voice_of(event, passage.lexicon), entities, tenant)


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


def _pieces(text: str, event: Event, *, is_json: bool) -> Staged[list[tuple[str, Passage]]]:
    """Whose words they are is judged on the whole text, since a pasted letter may run over many pieces."""
    spans_of = foreign_spans if is_personal(event.role, event.speaker) else code_spans
    foreign, found, start = [(0, len(text))] if is_json else spans_of(text), [], 0
    yield
    for piece in split(text):
        end = start + len(piece)
        within = [(first - start, last - start) for first, last in foreign if first < end and start < last]
        if not piece.isspace():
            found.append((piece, Passage(piece, within)))
        start = end
    return found


def _keyed_part(event: Event, tenant: TenantWords, local: datetime) -> Part:
    """The caller has said what the fact is, so its text is kept whole and no other fact is taken from it."""
    if event.text:
        return described(event.text, Passage(event.text[:PART_BYTES]), event, tenant, local)[0]
    value = event.value if isinstance(event.value, str) else orjson.dumps(event.value).decode()
    entities = tuple(event.entities or ())
    return Part(f"{event.key}: {value}", entities=entities, intent=event.intent, urgency=event.urgency or 1)


def _read_talk(perceived: Perceived, tenant: TenantWords, local: datetime) -> Staged[None]:
    event = perceived.event
    raw, said = event.type == "message", event.text or ""
    text = without_recalled(said) if raw else said
    parsed = parse_json(text)
    if raw and event.role == "system":
        perceived.ignored = "ignored.system"
        return
    if not (pieces := (yield from _pieces(text, event, is_json=parsed is not None))):
        perceived.ignored = "ignored.echo"
        return
    yield
    first, assent = pieces[0][1], False
    if raw:
        fired = next((rule for rule, _ in tenant.fired(first.text) if rule.type or rule.key), None)
        if fired is not None and fired.type == "ignored":
            perceived.ignored = f"tenant:{fired.name}"
        elif fired is None and (rule := ignoring_rule(first, alone=len(pieces) == 1)):
            assent = rule == "ignored.filler" and first.lexicon["answers"].search(first.text) is not None
            perceived.ignored = None if assent else rule if text is said else "ignored.echo"
    if assent:
        perceived.parts = (Part(text, first.lexicon.language, intent=event.intent or "answer", assent=True),)
    elif perceived.ignored is None:
        parts = []
        for piece, passage in pieces:
            parts.append(part := (yield from read_part(piece, passage, event, tenant, local)))
            part.pasted = parsed is not None or (len(pieces) > 1 and not passage.is_own(0))
        perceived.parts = tuple(parts)
        if parsed is not None and event.role != "assistant":
            _add_fields(perceived.parts, field_claims(parsed, tenant))


def _add_fields(parts: Sequence[Part], claims: Sequence[Claim]) -> None:
    """Each claim goes to the first part that holds its id."""
    for claim in claims:
        id = claim.id or ""
        part = next((part for part in parts if id in part.text), parts[0])
        part.claims = (*part.claims, claim)
        part.entities = tuple(dict.fromkeys((*part.entities, id)))
