"""Facts that a verb phrase states: "I moved to Berlin", "我对花生过敏"."""

import re
from collections.abc import Iterator
from itertools import islice

from mnemolog.stream_processors.rules.analysis import persons
from mnemolog.stream_processors.rules.analysis.claims import claim_of
from mnemolog.stream_processors.rules.analysis.passage import Clause, Passage
from mnemolog.stream_processors.rules.analysis.persons import Person, Voice
from mnemolog.stream_processors.rules.encoded import Claim
from mnemolog.stream_processors.rules.lexicon import Head

MAX_MATCHES = 8  # of one verb phrase in one part
MAX_ITEMS = 8
SUBJECT_CHARS = 70


def verb_facts(passage: Passage, voice: Voice) -> Iterator[Claim]:
    # Heads come in order of precedence, and the first to read a stretch for its predicate keeps it.
    read: list[tuple[str, int, int]] = []
    for head in passage.scan.heads:
        for found in islice(passage.lexicon.compile(head.source).finditer(passage.text), MAX_MATCHES):
            name, (start, end) = head.predicate.name, found.span()
            if any(name == other and start < last and first < end for other, first, last in read):
                continue
            if claims := _claims(passage, voice, head, found):
                read.append((name, start, end))
                yield from claims


def value_at(passage: Passage, kind: str, at: int, end: int) -> tuple[str, int] | None:
    """The value of this kind that begins at `at`, and where it ends."""
    text = passage.text
    while at < end and text[at] == " ":
        at += 1
    found = passage.lexicon.value(kind).match(text, at, end)
    return (found[found.lastindex].strip(), found.end()) if found and found.lastindex else None


def listed_values(passage: Passage, kind: str, at: int, end: int) -> Iterator[str]:
    """The further items of a list whose first item ends at `at`."""
    lexicon = passage.lexicon
    for _ in range(MAX_ITEMS):
        joint = lexicon["list_break"].match(passage.text, at, end)
        item = joint and value_at(passage, kind, joint.end(), end)
        if not item or not lexicon["list_end"].match(passage.text, item[1], end):
            return
        yield item[0]
        at = item[1]


def _claims(passage: Passage, voice: Voice, head: Head, found: re.Match[str]) -> list[Claim]:
    lexicon, predicate, mode, at = passage.lexicon, head.predicate, head.mode, found.start()
    if mode != "commands" and lexicon.language == "en" and not _may_follow_subject(passage, mode, at):
        return []
    clause = passage.clause_at(at)
    values = _values(passage, head, found, clause)
    if not values:
        return []
    person, between = (voice.me, "") if mode == "commands" else _subject(passage, voice, clause, found)
    if person is None or (mode == "be" and not lexicon["copula"].search(between)):
        return []
    if not passage.asserts(clause, at):
        return []
    negated = lexicon["negation"].search(between) is not None
    if mode == "commands" and passage.has("negation", clause.start, at):
        return []
    changed = mode in ("becomes", "ends") or passage.announces_change(clause)
    if mode in ("becomes", "ends", "opposes", "hints"):
        if negated or (mode == "hints" and not changed):
            return []
    elif lexicon["past"].search(between):
        # "I used to work at Initech" ends it. "I used to love swimming as a kid" says nothing of today.
        if negated or predicate.many or not lexicon["no_more"].search(between):
            return []
        negated = True
    if not predicate.many and passage.has("not_now", clause.start, clause.end):
        return []

    denied = predicate.denies is not None and (mode == "opposes" or negated)
    topic = found.groupdict().get("t") or ""
    claims = [claim_of(predicate, person, value, at, topic, denied=denied) for value in values]
    beside = not predicate.many and passage.has("also", clause.start, clause.end)
    for claim in claims:
        claim.retracts = mode == "ends" or (negated and not denied)
        claim.announces_change = changed and not beside
        claim.cautious |= beside
        claim.hint = mode == "hints"
        claim.inferred = voice.me is None
    if predicate.by_class and (other := lexicon["alternative"].search(passage.text, found.end(), clause.end)):
        rejected = claim_of(predicate, person, other["v"], at)
        rejected.retracts = True
        claims += [rejected] if rejected.key != claims[0].key else []
    return claims


def _may_follow_subject(passage: Passage, mode: str, at: int) -> bool:
    """A look at one word, which spares most matches the search for a subject."""
    words = passage.text[max(at - 24, 0) : at].rsplit(None, 1)
    if not words:
        return mode != "be"
    return passage.lexicon["before_be" if mode == "be" else "before_verb"].fullmatch(words[-1]) is not None


def _subject(
    passage: Passage, voice: Voice, clause: Clause, verb: re.Match[str]
) -> tuple[Person | None, str]:
    """The person, and the words between them and the verb phrase."""
    lexicon, at = passage.lexicon, verb.start()
    start = max(clause.start, at - SUBJECT_CHARS)
    found = lexicon["subject"].search(passage.text[start:at])
    if found is None:
        return None, ""
    between = found["between"]
    if any(found.group("self", "you", "pronoun", "relation", "name")):
        if passage.has("object_of", clause.start, start + found.start()):
            return None, ""
        if found["name"] and not between and not lexicon["third_person"].match(verb[0]):
            return None, ""  # "Sounds like fun"
        return persons.named_by(found, passage, voice, start + found.start()), between
    if start > clause.start and found.start() == 0:
        return None, ""
    unspoken = any(lexicon["unspoken_subject"].match(words) for words in (between.strip(), verb[0]))
    if not unspoken and clause.start == clause.sentence_start and not found.groupdict().get("joined"):
        return None, ""
    return persons.last_mentioned(passage, voice, at, voice.me if unspoken else None), between


def _values(passage: Passage, head: Head, found: re.Match[str], clause: Clause) -> list[str | None]:
    predicate, groups = head.predicate, found.groupdict()
    if head.fixed is not None:
        return [None if head.fixed == "*" else head.fixed]
    if groups.get("v"):
        return [groups["v"]]
    start, end = found.span("gap") if groups.get("gap") else (found.end(), clause.sentence_end)
    first = value_at(passage, predicate.value, start, end)
    if first is None:
        return []
    return [first[0], *(listed_values(passage, predicate.value, first[1], end) if predicate.many else ())]
