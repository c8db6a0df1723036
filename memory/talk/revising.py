"""Applies a correction or a change to its target, so that the new value keeps the old one's context."""

from msgspec.structs import replace

from mnemolog.memory import versions
from mnemolog.memory.draft import Draft
from mnemolog.memory.talk import facts
from mnemolog.memory.talk.resolving import claims_of
from mnemolog.memory.talk.retiring import pieces, retire
from mnemolog.memory.talk.targets import Target
from mnemolog.perception.perceived import SOMEONE, Part
from mnemolog.perception.rules.passage import plain
from mnemolog.perception.rules.swaps import holds, swapped
from mnemolog.perception.rules.values import shapes_in
from mnemolog.schemas.record import Record, Triple

REVISED = "revised"


def revise(draft: Draft, target: Target, part: Part, turn: Record) -> None:
    """The target gives way to its own words with the new value in them, and its facts follow."""
    old, nearby = target.turn, draft.nearby()
    # A target that was itself rewritten goes together with the correction that it came from.
    stating = {old.id, *old.origins[:1]} if old.fact else {old.id}
    drawn = [one for one in nearby if one.key and one.fact and stating.intersection(one.origins)]
    withdrawn = not target.swaps[0][1]
    for id in sorted(stating):
        for was, _ in target.swaps:
            latest = draft.by_id(id)
            if latest is not None and latest.status == "active" and (withdrawn or was in plain(latest.text)):
                retire(draft, latest, latest.text if withdrawn else was, draft.perceived.time)

    for was, _ in () if withdrawn or not part.revision or not part.revision.corrects else target.swaps:
        for echo in echoes(draft, old, was):
            retire(draft, echo, was, draft.perceived.time)

    claims = [] if withdrawn else claims_of(draft, swapped(plain(old.text), target.swaps))
    still = {claim.key for claim in claims}
    for fact in drawn:
        touched = withdrawn or any(was.casefold() in fact.text.casefold() for was, _ in target.swaps)
        # What other turns have said as well may still hold.
        if touched and fact.key not in still and stating.issuperset(fact.origins):
            versions.retract(draft, fact, turn.rule or REVISED)
    if withdrawn:
        return

    rewritten = draft.create(_rewritten(draft, target, part, turn))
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
            if claim.sort == "entity" and current in drawn:
                effect = facts.Effect("changed", claim, current)
            if effect is not None:
                facts.write(draft, effect, part, turn, also=rewritten)


def echoes(draft: Draft, stating: Record, value: str) -> list[Record]:
    """The assistant's turns that have repeated a value since it was stated."""
    later = (one for one in draft.recent() if one.number > stating.number and one.event_id != draft.event.id)
    return [one for one in later if one.role == "assistant" and one.key is None and holds(one.text, value)]


def _rewritten(draft: Draft, target: Target, part: Part, turn: Record) -> Record:
    old, said = target.turn, plain(target.turn.text)
    stale = [said[start:end] for start, end in pieces(said)]
    # Each stale piece, and before the first of them the one that may say what it is about.
    places = [at for at, piece in enumerate(stale) if any(was in piece for was, _ in target.swaps)] or [0]
    text = "".join(stale[max(places[0] - (part.language == "zh"), 0) : places[-1] + 1])
    moves_day = any(one.shape == "day" for was, _ in target.swaps for one in shapes_in(was))
    was, new = target.swaps[0]
    record = draft.compose(
        turn.type,
        swapped(text, target.swaps).strip(" \n,;，；"),
        fact=Triple(was, REVISED, new),
        # Drawn from both, and held up by neither alone: it goes when either is deleted.
        origins=(turn.id, old.id),
        inferred=True,
        rule=turn.rule,
        questions=tuple(swapped(question, target.swaps) for question in old.questions),
        entities=tuple(
            dict.fromkeys((*(swapped(one, target.swaps) for one in old.entities), *part.entities))
        ),
        intent=old.intent,
        urgency=max(old.urgency, part.urgency),
        time_anchor=part.time_anchor or (None if moves_day else old.time_anchor),
    )
    return replace(record, confidence=turn.confidence, importance=max(old.importance, turn.importance))
