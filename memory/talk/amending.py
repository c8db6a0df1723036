"""Weighs each of the last turns as the one that a change or a correction is about. It only ever orders."""

from itertools import islice
from typing import NamedTuple

from mnemolog.memory.draft import Draft
from mnemolog.memory.talk.resolving import is_turn
from mnemolog.perception.classifier import chances, models
from mnemolog.perception.perceived import Part
from mnemolog.perception.rules.said import Said
from mnemolog.perception.rules.values import MEASURES
from mnemolog.schemas.record import Record

REACH = 6  # turns
MAX_CHARS = 300


class Candidate(NamedTuple):
    chance: float
    turn: Record
    signs: list[str]


def candidates(draft: Draft, part: Part) -> list[Candidate]:
    """The likeliest first. They are the speaker's own turns, and what an agent has said in this session."""
    event, nearby = draft.event, draft.nearby()
    said, voice = draft.said(part.text, part.language), (event.speaker, event.role or "user")
    stating = {id for one in nearby if one.key for id in one.origins}
    # Where a correction's target was rewritten, the rewritten memory stands for the correction.
    spent = {id for one in nearby if one.fact is not None and is_turn(one) for id in one.origins}
    found, since = [], 0
    for turn in islice((one for one in nearby if is_turn(one) and one.id not in spent), REACH):
        own, here = (turn.speaker, turn.role or "user") == voice, turn.session_id == event.session_id
        if len(turn.text) <= MAX_CHARS and (own or (here and turn.role in ("assistant", "tool"))):
            place = f"{'own' if own else 'agent'}:{min(since, 3) if here else 3}"
            signs = [place, *_likeness(said, draft.said(turn.text, part.language))]
            signs += ["facts"] * (turn.id in stating) + [f"type:{turn.type}"]
            found.append(Candidate(chances(models()["target"].scores(signs))[1], turn, signs))
        since += own
    return sorted(found, key=lambda one: -one.chance)


def with_restatements(draft: Draft, part: Part, turns: tuple[Record, ...]) -> list[Record]:
    """The turns, the facts drawn from them, and the assistant's replies that repeat their words."""
    nearby, found = draft.nearby(), list(turns)
    for turn in turns:
        found += [one for one in nearby if one.key and turn.id in one.origins]
        later = [one for one in nearby if is_turn(one) and one.session_id == turn.session_id]
        reply = next((one for one in reversed(later) if one.number > turn.number), None)
        if reply and reply.role == "assistant" and len(reply.text) <= MAX_CHARS:
            told, repeated = (draft.said(one.text, part.language).traces for one in (turn, reply))
            found += [reply] * bool(told & repeated)
    return found


def _likeness(said: Said, earlier: Said) -> list[str]:
    # Long turns share a word by chance, so what counts is the share of their words.
    traces = len(said.traces & earlier.traces)
    share = 2 * traces / (len(said.traces) + len(earlier.traces) + 1)
    signs = ["apart" if share < 0.12 else "near" if share < 0.3 else "close"]
    if traces and earlier.shared(said):
        signs.append("topic")
    if earlier.text.rstrip().endswith(("?", "？")):
        signs.append("asks")
    if said.fields and earlier.fields:
        signs.append("field:same" if said.fields & earlier.fields else "field:other")
    elif said.fields or earlier.fields:
        signs.append("field:later" if said.fields else "field:earlier")
    if said.people or earlier.people:
        same = said.is_about_people_of(earlier)
        signs.append("people:same" if same else "people:new" if said.people else "people:dropped")
    if said.labels and earlier.labels:
        signs.append("label:same" if said.labels & earlier.labels else "label:other")
    values = set()
    for new in said.values:
        for old in earlier.values:
            if new.shape != old.shape:
                continue
            if new.text.casefold() == old.text.casefold():
                values.add("value:same")
            elif new.shape == "number" and (unit := said.unit_of(new)) and unit == earlier.unit_of(old):
                values.add("rival:unit")
            else:
                values.add(f"rival:{new.shape if new.shape in MEASURES else 'class'}")
    return signs + (sorted(values) or [f"values:{bool(said.values)},{bool(earlier.values)}"])
