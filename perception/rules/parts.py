"""Reads one part of a turn."""

import hashlib
import re
from datetime import datetime

import orjson

from mnemolog.language.time_phrases import find_period
from mnemolog.perception.perceived import Entity, Part, Trigger
from mnemolog.perception.rules import cues
from mnemolog.perception.rules.claims import key_of
from mnemolog.perception.rules.entities import entities_in, entity_keys, names_in
from mnemolog.perception.rules.facts import claims_in
from mnemolog.perception.rules.passage import Passage, plain
from mnemolog.perception.rules.persons import Voice, voice_of
from mnemolog.perception.rules.revisions import revision_in
from mnemolog.perception.rules.tenant import TenantWords
from mnemolog.perception.rules.values import gist, shapes_in
from mnemolog.schemas.event import Event
from mnemolog.schemas.record import Period

MAX_TAGS = 100
MAX_VALUE_CHARS = 40
# The facts that a short answer can state.
ASKED_FOR = (
    "home",
    "employer",
    "title",
    "name",
    "age",
    "origin",
    "phone",
    "email",
    "birthday",
    "address",
    "budget",
)
_IDLE_MARKS = re.compile(r"[.,!;。，！；、~](?:(?!\d)|(?<=[^\d .].))")


def described(
    text: str, passage: Passage, event: Event, tenant: TenantWords, now: datetime
) -> tuple[Part, list[Entity]]:
    """The fields that every memory gets. `now` is the event's time, in the user's zone."""
    entities = entities_in(passage, tenant.entities(passage.text))
    tags = (
        *(event.entities or ()),
        *(one.id for one in entities),
        *tenant.terms(passage.text),
        *names_in(passage),
    )
    part = Part(
        text,
        passage.lexicon.language,
        entities=tuple(dict.fromkeys(tags))[:MAX_TAGS],
        time_anchor=find_period(text, now),
        intent=event.intent or passage.scan.intent,
        urgency=event.urgency or passage.scan.urgency,
    )
    return part, entities


def read_part(text: str, passage: Passage, event: Event, tenant: TenantWords, now: datetime) -> Part:
    part, entities = described(text, passage, event, tenant, now)
    voice = voice_of(event, passage.lexicon)
    claims = claims_in(passage, voice, entities, tenant)
    # In reverse, so that the first rule has the last word.
    for rule, claim in reversed(tenant.fired(passage.text)):
        if rule.type != "ignored" and (rule.type or rule.key):
            part.stated = Trigger(rule.type or "message", f"tenant:{rule.name}")
        part.intent = event.intent or rule.intent or part.intent
        part.urgency = event.urgency or rule.urgency or part.urgency
        if claim is not None and passage.asserts(passage.clause_at(claim.at), claim.at):
            claims = [claim, *(other for other in claims if other.key != claim.key)]
    if event.type != "message":
        part.stated = Trigger(event.type, "stated")
    declared = part.stated.type if part.stated else None

    part.claims = tuple(claims)
    part.repeat_key = repeat_key_of(text, event, part.time_anchor)
    part.revision = revision_in(
        passage,
        declared=declared == "correction",
        in_session=event.session_id is not None and event.role == "user",
    )
    part.refers_back = declared == "cross_turn_reference" or "reference" in passage.cues
    part.suggested = cues.suggested_trigger(passage, event, part, voice.me)
    if part.revision is not None and part.revision.cue == "afterthought" and part.suggested is None:
        part.may_overtake = bool(shapes_in(passage.text) or passage.lexicon["new_state"].search(passage.text))
    if part.intent is None:
        part.intent = "preference" if any(claim.preference for claim in claims) else "statement"
    if event.role == "user" and event.session_id is not None and not claims and not part.looks_far:
        part.short_answer = len(text) <= MAX_VALUE_CHARS and bool(
            passage.lexicon["answer"].fullmatch(passage.text)
        )
    if part.short_answer or (part.revision and 0 < len(part.revision.new) <= MAX_VALUE_CHARS):
        part.spare_keys = tuple(map(tenant.key, _spare_keys(part, passage, voice)))
    return part


def repeat_key_of(text: str, event: Event | None = None, anchor: Period | None = None) -> str:
    """Letter case, spacing and commas make no difference. Any word, number or sign does, and so does who
    said it, of which day, and with which metadata."""
    said = " ".join(_IDLE_MARKS.sub(" ", plain(text)).casefold().split()).replace("？", "?")
    if event is not None and (
        anchor
        or event.speaker
        or event.metadata
        or event.kind
        or event.entities
        or event.role not in (None, "user")
        or event.type != "message"
    ):
        role = event.role or "user"
        beside = (role, event.speaker, event.type, event.kind, event.entities, event.metadata)
        said += orjson.dumps((*beside, anchor and anchor.start.date()), option=orjson.OPT_SORT_KEYS).decode()
    return hashlib.blake2b(said.encode(), digest_size=16).hexdigest()


def _spare_keys(part: Part, passage: Passage, voice: Voice) -> list[str]:
    if voice.me is None:
        return []
    predicates = passage.lexicon.predicates.values()
    if part.short_answer or part.revision is None:
        return [key_of(voice.me.key, name) for name in ASKED_FOR]
    if not part.revision.corrects:
        return []
    new, value = part.revision.new, gist(part.revision.new)
    keys = [key_of(voice.me.key, one.name, value) for one in predicates if one.many or one.by_class]
    for id in re.findall(r"[A-Za-z\d_-]*\d[A-Za-z\d_-]*", new)[:2]:
        keys += entity_keys(passage.lexicon.kinds, id)
    return keys
