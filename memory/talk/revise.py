"""Applies a correction or a change to its target, so that the new value keeps the old one's context."""

from msgspec.structs import replace

from mnemolog.memory.draft import Draft, retract, with_support
from mnemolog.memory.lifetimes import with_expiry, writers_ttl
from mnemolog.memory.talk import facts
from mnemolog.memory.talk.facts import retire
from mnemolog.memory.talk.targets import Target
from mnemolog.perception.perceive import claims_of
from mnemolog.perception.perceived import SOMEONE, Part
from mnemolog.perception.rules.values import holds, shapes_in, swapped
from mnemolog.perception.sentences import plain
from mnemolog.schemas.record import Record, Triple

REVISED = "revised"


def revise(draft: Draft, target: Target, part: Part, turn: Record) -> None:
    """The target gives way to its own words with the new value in them, and its facts follow."""
    old, nearby, time = target.turn, draft.nearby(), draft.perceived.time
    # A target that was itself rewritten goes together with the correction that it came from.
    stating = {old.id, *old.origins[:1]} if old.fact else {old.id}
    derived = [one for one in nearby if one.key and one.fact and stating.intersection(one.origins)]
    withdrawn = not target.swaps[0][1]
    draft.supersede(old, time)
    for was, _ in target.swaps:
        others = [
            found for id in stating - {old.id} if (found := draft.by_id(id)) and holds(plain(found.text), was)
        ]
        if part.revision and part.revision.corrects and not withdrawn:
            others += _echoes(draft, old, was)
        for other in others:
            if other.status == "active":
                retire(draft, other, Triple(old.text, REVISED, was), time)
    rewritten = None if withdrawn else draft.create(_rewritten(draft, target, part, turn))
    claims = claims_of(rewritten.text, draft.event, draft.policy) if rewritten else []
    still = {claim.key for claim in claims}
    for fact in derived:
        if rewritten and not any(was.casefold() in fact.text.casefold() for was, _ in target.swaps):
            # The rewritten memory states it too, and must give way when it changes.
            draft.change("amended", fact, origins=with_support(fact.origins, (rewritten.id,)))
        elif fact.key not in still and stating.issuperset(fact.origins):  # or others still state it
            retract(draft, fact, turn.rule or REVISED)
    loaded = {*part.spare_keys, *(one.key for one in nearby), *(claim.key for claim in part.claims)}
    for claim in claims:
        if (
            claim.key in loaded
            and SOMEONE not in claim.key
            and any(new in claim.text for _, new in target.swaps)
        ):
            current = draft.by_key(claim.key)
            if current is not None and current.event_id == draft.event.id and draft.is_live(current):
                continue
            effect = facts.weigh(draft, claim, corrects=True)
            if claim.sort == "entity" and current in derived:
                effect = facts.Effect("changed", claim, current)
            if effect is not None:
                facts.write(draft, effect, part, turn, also=rewritten)


def _echoes(draft: Draft, stating: Record, value: str) -> list[Record]:
    """The assistant's turns that have repeated a value since it was stated."""
    later = (one for one in draft.recent() if one.number > stating.number and one.event_id != draft.event.id)
    return [one for one in later if one.role == "assistant" and one.key is None and holds(one.text, value)]


def _rewritten(draft: Draft, target: Target, part: Part, turn: Record) -> Record:
    old = target.turn
    # Typographic marks stay, unless one of them is within a value.
    text = old.text if all(was in old.text for was, _ in target.swaps) else plain(old.text)
    moves_day = any(one.shape == "day" for was, _ in target.swaps for one in shapes_in(was))
    was, new = target.swaps[0]
    record = draft.compose(
        turn.type,
        swapped(text, target.swaps),
        fact=Triple(was, REVISED, new),
        # Derived from both, and supported by neither alone: it goes when either is deleted.
        origins=(turn.id, old.id),
        inferred=True,
        rule=turn.rule,
        entities=tuple(
            dict.fromkeys((*(swapped(one, target.swaps) for one in old.entities), *part.entities))
        ),
        intent=old.intent,
        topic=old.topic,
        urgency=max(old.urgency, part.urgency),
        time_anchor=part.time_anchor or (None if moves_day else old.time_anchor),
    )
    record = replace(
        record,
        confidence=turn.confidence,
        importance=max(old.importance, turn.importance),
        # It has the target's words, so a limit that their writer set holds for it too.
        ttl=min(filter(None, (record.ttl, writers_ttl(old))), default=None),
        valid_until=min(filter(None, (record.valid_until, old.valid_until)), default=None),
    )
    return with_expiry(record, draft.context.policy)
