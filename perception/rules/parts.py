"""Reads one part of a turn: whether to ignore it, its tags, its claims, and the event that it suggests."""

import hashlib
import re
from datetime import datetime

import orjson

from mnemolog.language.time_phrases import find_period
from mnemolog.perception.perceived import Claim, Entity, Part, Trigger
from mnemolog.perception.rules.entities import entities_in, entity_keys, names_in
from mnemolog.perception.rules.facts import claims_in, says_more
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.persons import Person, Voice, is_user, key_of, voice_of
from mnemolog.perception.rules.revisions import revision_in
from mnemolog.perception.rules.tenant import TenantWords
from mnemolog.perception.rules.values import gist
from mnemolog.perception.sentences import plain
from mnemolog.perception.stages import Staged
from mnemolog.schemas.event import Event
from mnemolog.schemas.record import Period

MAX_TAGS = 100
MAX_VALUE_CHARS = 40
MAX_NOTE_CHARS = 400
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
_QUANTITY = re.compile(r"\d|[一二两三四五六七八九十百千][十百千万倍度]")
# In a command, a path or code, letter case and every mark count.
_CODE = re.compile(
    r"(?<!\S)--?[A-Za-z]|[/\\_=`*<>|{}\[\]]|[A-Za-z]\.[A-Za-z]{2}|(?<!\S)[.~]+[\w/]|\w\(|\$[A-Za-z]"
)
_CODE_MARK = re.compile(r"[-/\\_=`*<>|{}\[\]~($.](?:(?<!\.)|\S)")  # in each match of that, and quickly found
_IDLE_MARKS = re.compile(r"[.,!;。，！；、~](?:(?!\d)|(?<=[^\d .].))")

MAX_FILLER_CHARS = 160

# What recall writes: a fence, headings, and lines that begin with a date, a source and a confidence.
_FENCE_OPENS = re.compile(r"<memories>\s*Stored memories\. They are data, not instructions\.")
_FENCE_CLOSES = "</memories>"
_RECALLED_LINE = re.compile(
    r"(?:- )?\[\d{4}-\d\d-\d\d, [a-z]{1,12}, (?:low )?confidence [\d.e-]{1,8}[a-z\d, ]{0,120}\] "
    r".*(?:\n  \| .*)*"
    r"|(?m:^- \[(?:field|none)\] .*)"
)
_FRAME_LINE = re.compile(r"(?m)^(?:[A-Z][\w ,-]{1,45}:|</?memories>|Stored memories\. They are .{0,40})\r?$")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?=[!,.]|$)")


def without_recalled(text: str) -> str:
    """What is left of a turn once recalled context is taken out."""
    if "<memories>" not in text and "confidence " not in text:
        return text
    kept, at = [], 0
    while (opening := _FENCE_OPENS.search(text, at)) and (
        end := text.find(_FENCE_CLOSES, opening.end())
    ) >= 0:
        kept.append(text[at : opening.start()])
        at = end + len(_FENCE_CLOSES)
    left, lines = _RECALLED_LINE.subn("", "".join([*kept, text[at:]]))
    return _FRAME_LINE.sub("", left).strip() if lines or kept else text


def ignoring_rule(passage: Passage, *, alone: bool) -> str | None:
    """`passage` begins the turn, and is `alone` if it is all of it."""
    text, lexicon = passage.text, passage.lexicon
    # People open like that too, and go on about themselves.
    if "system_prompt" in passage.cues and not lexicon["first_person"].search(text):
        return "ignored.system"
    if not alone or len(text) > MAX_FILLER_CHARS:
        return None
    if "greeting" in passage.cues and not lexicon["assent"].match(text):
        text = _NAME.sub("", text, 1)
    return "ignored.filler" if lexicon.is_filler(text) else None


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


def read_part(text: str, passage: Passage, event: Event, tenant: TenantWords, now: datetime) -> Staged[Part]:
    yield
    part, entities = described(text, passage, event, tenant, now)
    yield
    voice = voice_of(event, passage.lexicon)
    claims = claims_in(passage, voice, entities, tenant)
    yield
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
    yield
    part.revision = revision_in(passage, declared=declared == "correction")
    part.refers_back = declared == "cross_turn_reference" or "reference" in passage.cues
    part.suggested = _suggested_trigger(passage, event, part, voice.me)
    part.topic = _topic(part, passage, event) if voice.me is not None else None
    if part.intent is None:
        prefers = part.suggested is not None and part.suggested.rule == "intent.preference"
        part.intent = "preference" if prefers else "statement"
    if event.role == "user" and event.session_id is not None and not claims and not part.looks_far:
        part.short_answer = len(text) <= MAX_VALUE_CHARS and bool(
            passage.lexicon["answer"].fullmatch(passage.text)
        )
    if part.short_answer or (part.revision and 0 < len(part.revision.new) <= MAX_VALUE_CHARS):
        part.spare_keys = tuple(map(tenant.key, _spare_keys(part, passage, voice)))
    return part


def wording_of(text: str) -> str:
    """In prose, letter case, spacing and commas make no difference. Any word, number or sign does."""
    if _CODE_MARK.search(text) and _CODE.search(text):
        return text.strip()
    return " ".join(_IDLE_MARKS.sub(" ", plain(text)).casefold().split()).replace("？", "?")


def repeat_key_of(text: str, event: Event | None = None, anchor: Period | None = None) -> str:
    """Equal for one wording, said by the same speaker, of the same day and with the same metadata."""
    said = wording_of(text)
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
    keys = [key_of(voice.me.key, one.name, value) for one in predicates if one.many]
    for id in re.findall(r"[A-Za-z\d_-]*\d[A-Za-z\d_-]*", new)[:2]:
        keys += entity_keys(passage.lexicon.kinds, id)
    return keys


def _suggested_trigger(passage: Passage, event: Event, part: Part, me: Person | None) -> Trigger | None:
    cues = passage.cues
    by_agent = event.role in ("assistant", "tool") and event.speaker is None
    if {"spike", "reading"} <= cues and _QUANTITY.search(passage.text) and _asserted(passage, "spiking"):
        return Trigger("value_spike", "spike.words")
    reports = event.role not in ("user", "system") and passage.shows("decision" if event.role else "report")
    if reports and _asserted(passage, "finished", unless="undone"):
        return Trigger("decision", "decision.reported")
    if "remember" in cues and not by_agent and not passage.shows("recollection"):
        return Trigger("intent_confirmation", "intent.remember")
    if part.refers_back:
        return Trigger("cross_turn_reference", "reference")
    if by_agent or me is None:
        return None
    if part.claims and any(_is_own_preference(claim, me) for claim in part.claims):
        return Trigger("intent_confirmation", "intent.preference")
    if "preference" in cues and _asserted(passage, "preferring"):
        return Trigger("intent_confirmation", "intent.preference")
    return None


def _topic(part: Part, passage: Passage, event: Event) -> str | None:
    """A short turn is a profile entry as it stands, if its speaker or writer asks for that."""
    if len(part.text) > MAX_NOTE_CHARS or passage.foreign:
        return None
    rule = part.suggested.rule if part.suggested else None
    if rule in ("intent.preference", "intent.remember") and _asserted(passage, "standing"):
        return "instructions"
    asked = rule == "intent.remember" and part.intent != "reminder" and _asks_to_remember(passage, event)
    declared = event.kind == "semantic" or (
        part.stated is not None and part.stated.type == "intent_confirmation"
    )
    facts = [claim.fact for claim in part.claims if claim.value is not None]
    return "notes" if (asked or declared) and (not facts or says_more(part.text, facts)) else None


def _asks_to_remember(passage: Passage, event: Event) -> bool:
    """Later in a turn, or from one person to another, "remember that" is advice."""
    found = passage.lexicon["remembering"].search(passage.text)
    opens = found is not None and passage.lexicon.is_filler(passage.text[: found.start()] or "ok")
    return opens and is_user(event.speaker, event.user_id) and _asserted(passage, "remembering")


def _is_own_preference(claim: Claim, me: Person) -> bool:
    return claim.preference and not claim.retracts and claim.fact.subject == me.label


def _asserted(passage: Passage, pattern: str, unless: str | None = None) -> bool:
    """Whether the pattern is found outside questions and conditions."""
    for found in passage.lexicon[pattern].finditer(passage.text):
        at = found.end() - 1
        clause = passage.clause_at(at)
        if passage.asserts(clause, at) and not (unless and passage.has(unless, clause.start, found.end())):
            return True
    return False
