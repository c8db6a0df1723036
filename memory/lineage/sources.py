"""A derived record's sets of sources, and what is left of it when some of them go."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import get_args

from msgspec.structs import replace

from mnemolog.language.sameness import clauses, mentions
from mnemolog.language.terms import words
from mnemolog.memory.lifetimes import lifetime_of, writers_ttl
from mnemolog.memory.upkeep.derived import DISTILLED, PATTERN, derived_key, digest_of
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Language
from mnemolog.perception.rules.entities import MENTIONED, STATUS
from mnemolog.schemas.fields import TRUST
from mnemolog.schemas.record import FINDING, Record, Triple


def is_withdrawn(record: Record) -> bool:
    return record.status == "expired" and record.undone == (1, record.version - 1)


def is_turn(record: Record) -> bool:
    """Someone's own words, which are derived from nothing."""
    return record.key is None and len(record.origins) == is_merged(record)


def is_fact(record: Record) -> bool:
    """A fact that the rules or the chat model read in turns, of which each states it alone."""
    return record.fact is not None and (record.key is not None or record.repeat_key == DISTILLED)


def is_merged(record: Record) -> bool:
    """Its first origin is then the memory that was kept in its place, and no source."""
    return record.mark is not None and record.mark[0] == "merged"


def rests_on(record: Record) -> tuple[str, ...]:
    """Its origins and, if it is retracted, the turn that said so."""
    return record.origins + (record.links if record.true_until is not None and is_fact(record) else ())


def source_sets(record: Record) -> list[tuple[str, ...]]:
    """Each set gives the record by itself. A summary, an overview or a revised turn needs all its sources."""
    origins = record.origins[is_merged(record) :]
    if is_fact(record):
        return [(id,) for id in origins]
    return [origins[:1] if record.repeat_key == PATTERN else origins]


def is_echo(source: Record, record: Record) -> bool:
    """An assistant that repeats a person's fact does not support it."""
    return is_fact(record) and source.role == "assistant" and record.source != "inference"


def is_stated_in(record: Record, before: str, after: str) -> bool:
    """Whether a source whose text was cut from `before` to `after` still gives the record."""
    if record.intent == FINDING:
        return record.text in after
    if record.fact is None or not is_fact(record):
        return True  # unless it has a word that went, which `borrowed_words` finds
    return mentions(after, record.fact.object) or not mentions(before, record.fact.object)


def borrowed_words(record: Record) -> set[str]:
    """The words that a derived record took from its sources, as against those of the rules' templates."""
    fact = record.fact
    if fact is None or not is_fact(record):
        return words(record.text) - _templates()
    if record.repeat_key == DISTILLED:
        return words(f"{record.text} {fact.subject} {fact.predicate} {fact.object}") - _templates()
    # The value of a status or a reading is the rules' own word, or the number in `object`.
    value = record.value if record.value is not None and str(record.value) in record.text else ""
    predicate = "" if fact.predicate in _predicates() else fact.predicate
    taken = words(f"{fact.subject} {predicate} {fact.object} {value}")
    return taken - words(record.speaker or "") - _templates()


def resting_on(record: Record, sources: Sequence[Record], *, inherit: bool) -> Record:
    """The record with these sources alone. With `inherit`, nothing is left of its first event."""
    heir, events = sources[0], {id for source in sources for id in source.sources}
    origins = (*record.origins[: is_merged(record)], *(source.id for source in sources))
    kept = replace(
        record,
        origins=origins,
        sources=tuple(id for id in record.sources if id in events) or (heir.event_id,),
    )
    if not is_fact(record):
        return replace(kept, links=tuple(id for id in record.links if id in origins))
    if not record.inferred:
        kept = replace(kept, source=max((source.source for source in sources), key=TRUST.__getitem__))
    if record.rule != "patch":
        longest = max(sources, key=lambda source: writers_ttl(source) or float("inf"))
        kept = replace(kept, **lifetime_of(record) | {"ttl": writers_ttl(longest)})
    if not inherit:
        return kept
    said = " ".join(source.text for source in sources) + record.text
    return replace(
        kept,
        event_id=heir.event_id,
        agent_id=heir.agent_id,
        session_id=heir.session_id,
        speaker=heir.speaker,
        metadata=heir.metadata,
        metadata_in=heir.metadata_in,
        intent=None if record.inferred else heir.intent,
        entities=tuple(name for name in record.entities if name in said or name in heir.entities),
    )


def in_other_words(record: Record, sources: Sequence[Record], lost: Collection[str]) -> Record | None:
    """A distilled fact whose wording came from a deleted turn, as one of its other turns puts it."""
    fact = record.fact
    if fact is None or record.repeat_key != DISTILLED or not words(fact.object).isdisjoint(lost):
        return None
    said = (clause for source in sources for clause in clauses(source.text))
    if (text := next((clause for clause in said if mentions(clause, fact.object)), None)) is None:
        return None
    subject, predicate = (
        part if words(part).isdisjoint(lost) else "" for part in (fact.subject, fact.predicate)
    )
    reworded = replace(record, text=text, fact=Triple(subject, predicate, fact.object), questions=())
    if subject and predicate:
        return reworded
    key = derived_key(DISTILLED, record, digest_of(record.id))
    return (
        replace(reworded, hold=replace(record.hold, key=key)) if record.hold else replace(reworded, key=key)
    )


@cache
def _predicates() -> frozenset[str]:
    names = (name for language in get_args(Language) for name in lexicon(language).predicates)
    return frozenset((STATUS, MENTIONED, *names))


@cache
def _templates() -> frozenset[str]:
    return frozenset(words("user 用户 overview earlier later happens regularly times"))
