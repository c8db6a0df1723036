"""Finds what a turn means in the turns before it: "she", "it", "the appointment", "last time"."""

import math
from collections import Counter
from dataclasses import replace

from mnemolog.memory.draft import Draft
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceive import claims_of
from mnemolog.perception.perceived import SOMEONE, Claim, Part
from mnemolog.perception.rules.entities import ANY_KIND, MENTIONED, STATUS
from mnemolog.perception.rules.personal_facts import WHEN
from mnemolog.perception.rules.persons import voice_of
from mnemolog.perception.rules.values import gist, shapes_in, topic_of
from mnemolog.perception.sentences import language_of, plain
from mnemolog.schemas.event import RULE_KEY_PREFIX
from mnemolog.schemas.record import Record, Triple

PRONOUN_REACH = 4  # turns

READ_CHARS = 400


def is_turn(record: Record) -> bool:
    return record.key is None


def last_question(draft: Draft) -> Record | None:
    """The turn just before this one, if someone else asked something in it."""
    last = next(filter(is_turn, draft.recent()), None)
    if last is None or (last.role or "user", last.speaker) == (
        draft.event.role or "user",
        draft.event.speaker,
    ):
        return None
    return last if "?" in last.text or "？" in last.text else None


def resolved_claims(draft: Draft, part: Part) -> list[Claim]:
    """Each has a key that was loaded."""
    if part.short_answer:
        return [claim for claim in _answered(draft, part) if claim.key in part.spare_keys]
    resolved: dict[str, Claim] = {}
    for claim in part.claims:
        known: Claim | None = claim
        if SOMEONE in claim.key:
            known = _of_thing(draft, claim) if claim.sort == "entity" else _of_person(draft, claim)
        elif claim.sort == "attribute" and part.looks_far and not draft.by_key(claim.key):
            known = _of_longer_name(draft, claim)
        if known is not None:
            resolved[known.key] = (
                _with_rest_of_time(draft, known) if known.key.endswith(f"/{WHEN}") else known
            )
    return list(resolved.values())


def _answered(draft: Draft, part: Part) -> list[Claim]:
    question, words = last_question(draft), lexicon(part.language)
    answer = plain(part.text).strip(" .!。！")
    if lead := words["correction_lead"].match(answer):
        answer = answer[lead.end() :]
    for source, statement in words.prompts.items():
        if question and (found := words.compile(source).search(plain(question.text))):
            return claims_of(statement.format(answer=answer, **found.groupdict()), draft.event, draft.policy)
    return []


def _in_reach(draft: Draft) -> list[Record]:
    """The facts of the last few turns, the latest first, back to one that brought in something else."""
    recent = draft.recent()
    found: list[Record] = []
    for turn in [record for record in recent if is_turn(record)][:PRONOUN_REACH]:
        facts = [fact for fact in recent if turn.id in fact.origins and fact.fact and fact.key]
        if not facts and turn.role != "assistant" and _brings_in(turn.text):
            break
        found += facts
    return found


def _brings_in(text: str) -> bool:
    """Whether it names someone or something that a later "she" or "it" may mean."""
    return lexicon(language_of(text))["referent"].search(plain(text)) is not None


def _is_entity(record: Record) -> bool:
    return record.fact is not None and record.fact.predicate in (MENTIONED, STATUS)


def _of_person(draft: Draft, claim: Claim) -> Claim | None:
    """A pronoun means the one other person of the last turns. Only a fact that is in view can change."""
    me = voice_of(draft.event, lexicon("en")).me
    facts = [fact for fact in _in_reach(draft) if not _is_entity(fact) and fact.key]
    others = {
        (fact.key or "")[1:].partition("/")[0]: fact
        for fact in facts
        if (fact.key or "").startswith(RULE_KEY_PREFIX)
    }
    others.pop(me.key if me else "", None)
    if len(others) != 1:
        return None
    [(who, fact)] = others.items()
    key = claim.key.replace(SOMEONE, who)
    return _about(claim, key, fact) if any(one.key == key for one in draft.recent()) else None


def _of_thing(draft: Draft, claim: Claim) -> Claim | None:
    """The one entity in view that fits "it", "the order" or "5821"."""
    kind, _, id = claim.key[1:].partition("/")
    found = [one for one in (_in_reach(draft) if id == kind else draft.nearby()) if _is_entity(one)]
    if id != SOMEONE:
        found = [one for one in found if id in one.entities]
    elif kind != SOMEONE:
        found = [one for one in found if (one.key or "").startswith((f"~{kind}/", f"~{ANY_KIND}/"))]
    if len({one.id for one in found}) != 1 or found[0].key is None or found[0].fact is None:
        return None
    return replace(_about(claim, found[0].key, found[0]), text=f"{found[0].fact.subject}: {claim.text}")


def _about(claim: Claim, key: str, known: Record) -> Claim:
    assert known.fact is not None
    name = known.fact.subject
    return replace(
        claim,
        key=key,
        fact=Triple(name, claim.fact.predicate, claim.fact.object),
        text=claim.text.replace(SOMEONE, name),
        questions=tuple(question.replace(SOMEONE, name) for question in claim.questions),
    )


def _of_longer_name(draft: Draft, claim: Claim) -> Claim:
    """A bare "the appointment moved" is about the dentist appointment, if no other is in view."""
    owner, _, name = claim.key.partition("/")
    found = [
        one
        for one in draft.nearby()
        if one.key and one.fact and one.key.startswith(f"{owner}/") and one.key.endswith(name)
        if one.key.count("/") == claim.key.count("/")
        if not name.isascii() or one.key.endswith(f"-{name}")
    ]
    if len(found) != 1 or found[0].fact is None or found[0].fact.object not in found[0].text:
        return claim
    known, fact = found[0], found[0].fact
    return replace(
        claim,
        key=known.key or claim.key,
        fact=Triple(fact.subject, fact.predicate, claim.fact.object),
        text=known.text.replace(fact.object, claim.fact.object),
        questions=known.questions,
    )


def _with_rest_of_time(draft: Draft, claim: Claim) -> Claim:
    """A meeting on Monday at 3 that moves to 4 is still on Monday."""
    current = draft.by_key(claim.key)
    if current is None or not draft.is_live(current) or not isinstance(current.value, str) or claim.retracts:
        return claim
    new, old = ({one.shape: one.text for one in shapes_in(value)} for value in (claim.value, current.value))
    if old.keys() <= new.keys() or not (
        claim.announces_change or draft.event.session_id == current.session_id
    ):
        return claim
    both = old | new
    value = ", ".join(both[shape] for shape in ("day", "time") if shape in both)
    if all(gist(old.get(shape)) == gist(text) for shape, text in new.items()):
        value = current.value
    return replace(claim, value=value, text=claim.text.replace(claim.value, value))


def referred_to(draft: Draft, part: Part) -> Record | None:
    """The turn that shares its rarest words; with no word shared, the last one that its wording allows."""
    words, text = lexicon(part.language), plain(part.text[:READ_CHARS])
    turns = [one for one in draft.nearby() if is_turn(one)]
    topic = topic_of(text, words)
    shared = [topic & draft.said(one.text[:READ_CHARS], part.language).terms for one in turns if topic]
    counts = Counter(term for found in shared for term in found)
    if counts:
        # What was referred to goes before another reference to it.
        # An exact sum, since a set's order varies.
        scores = [
            math.fsum(1 / counts[term] for term in found)
            * (0.5 if turn.type == "cross_turn_reference" else 1)
            for turn, found in zip(turns, shared, strict=True)
        ]
        return turns[scores.index(max(scores))]
    if words["other_session"].search(text):
        turns = [one for one in turns if one.session_id != draft.event.session_id] or turns
    else:
        turns = [one for one in turns if one.session_id == draft.event.session_id]
    if words["you_said"].search(text):
        return next(
            (one for one in turns if (one.role, one.speaker) != (draft.event.role, draft.event.speaker)), None
        )
    return turns[0] if turns and len(topic) <= 1 else None
