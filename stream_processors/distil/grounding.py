"""Checks the model's answer against the conversation, and turns it into commands. No I/O."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from mnemolog.language import sameness
from mnemolog.language.terms import terms
from mnemolog.memory.commands.distil import Distilled, StoreFact, StoreSummary
from mnemolog.memory.upkeep.derived import DISTILLED, derived_key, digest_of
from mnemolog.perception.guard.redaction import redact
from mnemolog.perception.perceive import perceive
from mnemolog.perception.perceived import Claim
from mnemolog.schemas.event import Event
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import SUMMARY, Record
from mnemolog.sinks.keyring.credentials import system_credential
from mnemolog.stream_processors.distil.prompt import MOST_FACTS, ModelAnswer, ModelFact, is_user

MOST_SOURCES = 8
MAX_WORDS_CHARS, MAX_SUMMARY_CHARS = 120, 2_000
# A number or an id, or a capitalised word that does not start a sentence.
_NAMED = re.compile(r"(?a:\w*\d\w*)|(?<![.!?:\"“] )(?<=\s)[A-Z][a-z]\w+")
_FIRST_PERSON = re.compile(r"\b(?:i|my|me|we|our)\b|我", re.IGNORECASE)
_SPEAKS_OF_SELF = re.compile(
    r"(?:i|(?:the )?user)\b(?!'s)|(?:我|用户)(?![的妈爸姐妹哥弟儿女老朋同])", re.IGNORECASE
)
_SELF = ("user", "the user", "i", "me", "用户", "我")
_ROLES = "user assistant 用户 助手"
# Of a statement's words beside its value, the share that its sources must have.
_SUPPORT = 0.3


def commands_of(
    answer: ModelAnswer, part: Sequence[Record], policy: Policy, now: datetime
) -> Iterator[Distilled]:
    session = part[0].session_id or ""
    for proposed in answer.facts[:MOST_FACTS]:
        words = (proposed.subject, proposed.predicate, proposed.object)
        fits = all(0 < len(each) <= MAX_WORDS_CHARS for each in words)
        if (
            fits
            and 0 < len(proposed.statement) <= sameness.MAX_CHARS
            and not proposed.statement.endswith(("?", "？"))
        ):
            yield _fact(proposed, part, session, policy, now)
    if summary := redact(answer.summary[:MAX_SUMMARY_CHARS], policy.guard.redact):
        yield StoreSummary(
            id="summary/" + digest_of([(turn.id, turn.version) for turn in part]),
            sources={turn.id: turn.version for turn in part},
            session_id=session,
            key=derived_key(SUMMARY, part[0], part[0].id),
            text=summary,
            doubt=None if _all_named(_NAMED.findall(summary), part) else "distil.ungrounded",
        )


def _fact(
    proposed: ModelFact, part: Sequence[Record], session: str, policy: Policy, now: datetime
) -> StoreFact:
    statement, value = (redact(text, policy.guard.redact) for text in (proposed.statement, proposed.object))
    cited = [part[place - 1] for place in dict.fromkeys(proposed.turns) if 0 < place <= len(part)]
    sources, doubt = _sources(statement, value, cited, part)
    subject = "user" if proposed.subject.casefold() in _SELF else proposed.subject
    if not _all_named([*proposed.entities, *_NAMED.findall(statement)], part):
        doubt = "distil.ungrounded"
    confidence = min(max(proposed.confidence, 0.0), 1.0)
    if doubt is None and not confidence >= policy.upkeep.distillation.min_confidence:
        doubt = "distil.unsure"
    speaker = next((turn.speaker for turn in sources if is_user(turn)), None)
    subject = speaker if speaker and subject == "user" else subject
    fact, questions = (subject, proposed.predicate, value), tuple[str, ...]()
    text = f"{speaker}: {statement}" if speaker and _FIRST_PERSON.search(statement) else statement
    key = derived_key(DISTILLED, sources[0], *map(_slug, fact[:2] if proposed.only_one else fact))
    # Under the rules' own key, a later "I moved to Berlin" supersedes it. They then retire its sources too,
    # so only a fact whose sources do say it gets that key.
    if doubt in (None, "distil.unsure") and (claim := _claim(statement, value, sources[0], policy, now)):
        key, text, questions = claim.key, claim.text, claim.questions
        fact = (claim.fact.subject, claim.fact.predicate, claim.fact.object)
    return StoreFact(
        # The same id when the session is read again, so what a review has rejected does not come back.
        id="fact/" + digest_of(sources[0].id, key, _slug(value)),
        sources={turn.id: turn.version for turn in sources},
        session_id=session,
        key=key,
        text=text,
        doubt=doubt,
        fact=fact,
        confidence=confidence if confidence >= 0 else 0.0,
        entities=tuple(
            name for name in dict.fromkeys(proposed.entities[:20]) if sameness.mentions(statement, name)
        ),
        questions=questions,
    )


def _sources(
    statement: str, value: str, cited: Sequence[Record], part: Sequence[Record]
) -> tuple[list[Record], str | None]:
    """The turns that support the fact, whichever the model named, and the doubt if the user's do not."""
    for turns in (cited, part):
        stating = [turn for turn in turns if is_user(turn) and _supports(turn, statement, value, part)]
        if stating:
            return stating[:MOST_SOURCES], None
    naming = [turn for turn in part if sameness.mentions(turn.text, value)]
    if naming:
        return naming[:MOST_SOURCES], "distil.unsaid"
    return list(cited[:MOST_SOURCES] or part), "distil.ungrounded"


def _supports(turn: Record, statement: str, value: str, part: Sequence[Record]) -> bool:
    """It asserts the value, with the statement's sign. The rest may come from the question before it."""
    place = part.index(turn)
    context = set(terms(" ".join(each.text for each in part[max(place - 1, 0) : place + 1])))
    rest = set(terms(statement)) - set(terms(f"{value} {_ROLES}"))
    supported = len(rest & context) >= _SUPPORT * len(rest) or len(rest) <= 2
    return supported and any(
        sameness.mentions(clause, value)
        and sameness.is_asserted(clause)
        and sameness.is_negated(clause) == sameness.is_negated(statement)
        and not (sameness.is_about_others(clause) and _SPEAKS_OF_SELF.match(statement))
        for clause in sameness.clauses(turn.text)
    )


def _all_named(names: Sequence[str], part: Sequence[Record]) -> bool:
    said = " ".join((_ROLES, *(f"{turn.speaker or ''} {turn.text}" for turn in part), *_dates(part)))
    known = set(terms(said))
    return all(known.issuperset(terms(name)) or sameness.mentions(said, name) for name in names)


def _dates(part: Sequence[Record]) -> set[str]:
    """The model is shown them, and may work "yesterday" out."""
    moments = {turn.time for turn in part} | {turn.time_anchor.start for turn in part if turn.time_anchor}
    return {f"{moment:%Y %m %d %B %A} {moment.month} {moment.day}" for moment in moments}


def _claim(statement: str, value: str, source: Record, policy: Policy, now: datetime) -> Claim | None:
    """The one plain fact that the rules read in the statement, if it has the model's value."""
    event = Event(user_id="-", text=statement, speaker=source.speaker, time=source.time)
    context = EventContext(system_credential(""), policy, now, now, b"")
    claims = [
        claim for part in perceive(event, context).parts for claim in part.claims if claim.sort != "entity"
    ]
    if len(claims) != 1 or claims[0].sort == "reading" or claims[0].retracts:
        return None
    found = claims[0].fact.object
    same = sameness.mentions(found, value) or sameness.mentions(value, found)
    return claims[0] if same and not claims[0].cautious else None


def _slug(words: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", words.casefold())) or digest_of(words)[:8]
