"""Turns the learned reader's reading of a turn into the command that stores it."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from mnemolog.memory.commands.findings import (
    MAX_FINDINGS,
    Quotation,
    StoreFindings,
    checksum,
    finding_key,
    may_replace,
)
from mnemolog.memory.talk.revise import REVISED
from mnemolog.perception.perceive import claims_of_turn
from mnemolog.perception.quotations import foreign_spans, overlaps
from mnemolog.perception.reader import ANNOUNCES_CHANGE, LIKELY, SURE, Reading, Statement
from mnemolog.perception.rules.facts import says_more
from mnemolog.perception.rules.persons import is_personal, is_user
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import Record

_EARLIER_TURNS = 6
_EARLIER_FINDINGS = 4


class Earlier(NamedTuple):
    """What a turn might replace. Each list has the newest first."""

    turns: Sequence[Record]  # of its conversation session
    findings: Sequence[Record]


def is_readable(record: Record) -> bool:
    """A turn in a person's own words, also one that a correction has rewritten."""
    is_turn = not record.origins if record.fact is None else record.fact.predicate == REVISED
    stands = record.status in ("active", "superseded") and not record.pasted
    return record.key is None and is_turn and stands and is_personal(record.role, record.speaker)


def findings_of(
    turn: Record,
    reading: Reading,
    user_id: str | None,
    policy: Policy,
    earlier: Callable[[], Earlier],
    replacements: Callable[[str, Sequence[str]], list[float]],
) -> StoreFindings | None:
    """None if there is nothing to store. `earlier` and `replacements` are called only for a likely change."""
    foreign = (
        foreign_spans(turn.text) if reading.statements or reading.announces_change >= ANNOUNCES_CHANGE else []
    )
    own = [one for one in reading.statements if not overlaps(foreign, one.start, one.end)]
    quotations = [
        Quotation(start=one.start, end=one.end, about=one.about, topic=one.topic, confidence=one.confidence)
        for one in own
        if not _is_a_fact_already(turn, turn.text[one.start : one.end], policy)
    ]
    judged: list[tuple[Record, float]] = []
    if reading.announces_change >= ANNOUNCES_CHANGE and turn.status == "active" and not foreign:
        candidates = _candidates(turn, own, earlier())
        texts = list(dict.fromkeys(one.text for one in reversed(candidates)))
        chances = dict(zip(texts, replacements(turn.text, texts), strict=True))
        judged = [(one, chances[one.text]) for one in candidates if chances[one.text] >= LIKELY]
    if not quotations and not judged:
        return None
    sure = [one for one, chance in judged if chance >= SURE]
    return StoreFindings(
        # Each version of a turn is read once, however often its vector is made.
        id=f"findings/{turn.id}/{turn.version}",
        turn_id=turn.id,
        session_id=turn.session_id,
        by_user=is_user(turn.speaker, user_id),
        text_checksum=checksum(turn.text),
        quotations=tuple(quotations[:MAX_FINDINGS]),
        corrects=_turn_ids(sure),
        follows=_turn_ids(one for one, chance in judged if chance < SURE),
        replaces=tuple(one.key for one in sure if one.key),
    )


def pending_findings(turn: Record, command: StoreFindings) -> list[Record]:
    """As much of a command's findings as a later turn is judged by, before the command is decided."""
    return [
        replace(
            turn,
            id="",
            key=finding_key(turn.id, ordinal),
            text=turn.text[one.start : one.end],
            topic=one.topic,
            about=one.about,
            origins=(turn.id,),
        )
        for ordinal, one in enumerate(command.quotations)
    ]


def _is_a_fact_already(turn: Record, quotation: str, policy: Policy) -> bool:
    """Whether the rules have stored all that it says."""
    claims = claims_of_turn(turn, quotation, policy, is_user=False)
    facts = [claim.fact for claim in claims if not (claim.cautious or claim.retracts or claim.value is None)]
    return bool(facts) and not says_more(quotation, facts)


def _candidates(turn: Record, statements: Sequence[Statement], earlier: Earlier) -> list[Record]:
    """The speaker's last turns with their findings, and the last findings on the turn's own topics."""
    turns = [one for one in earlier.turns if is_readable(one) and may_replace(turn, one)][:_EARLIER_TURNS]
    ids, topics = {one.id for one in turns}, {(one.about, one.topic) for one in statements}
    findings = [one for one in earlier.findings if may_replace(turn, one)]
    nearby = [one for one in findings if one.origins[0] in ids][:_EARLIER_TURNS]
    on_topic = [one for one in findings if (one.about, one.topic) in topics and one not in nearby]
    return [*turns, *nearby, *on_topic[:_EARLIER_FINDINGS]]


def _turn_ids(records: Iterable[Record]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.origins[0] if one.key else one.id for one in records))
