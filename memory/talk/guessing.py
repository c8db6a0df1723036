"""The classifier's opinion of a turn, after the rules'. It names and orders, and hides nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from mnemolog.memory.draft import Draft
from mnemolog.memory.talk.amending import Candidate, candidates
from mnemolog.memory.talk.facts import Effect
from mnemolog.memory.talk.resolving import is_turn
from mnemolog.perception.classifier import AMENDING, LABELS, amending, chances, models
from mnemolog.perception.perceived import Part, Trigger
from mnemolog.perception.rules.wording import WORTH_A_LOOK
from mnemolog.schemas.fields import EventType
from mnemolog.schemas.record import Record

AMENDING_TYPES = ("state_change", "correction")
# A plain turn that goes ahead of the turns in its `links`. Recall knows this name.
AHEAD = Trigger("message", "turn.ahead")
# The chances from which a turn gets a type, gets another than the rules gave, and is put ahead of a turn.
NAMES, OVERRULES, ORDERS = 0.35, 0.6, 0.2
# The chance from which an earlier turn is taken for the target, and the share of the likeliest one's.
FITS, RIVALS = 0.15, 0.6
MAX_TARGETS = 2
WORDING_SHARE = 0.9
# Added to the log-odds of a plain turn after another person has spoken: it most likely answers them.
REPLY_DOUBT = 1.7


class Guess(NamedTuple):
    trigger: Trigger
    amended: tuple[Record, ...] = ()


def second_opinion(draft: Draft, part: Part, ruled: Trigger, effects: Sequence[Effect]) -> Guess:
    """For a turn by which the rules replace nothing."""
    wording = part.wording
    if wording is None or wording.plain or ruled.type == "value_spike":
        return Guess(ruled)
    worded, earlier = list(wording.scores), None
    if wording.may_amend:
        worded[0] += REPLY_DOUBT * _replies(draft)
        earlier = candidates(draft, part) if amending(chances(worded)) >= WORTH_A_LOOK else None
    setting = models()["setting"].scores(setting_signs(part, ruled, effects, earlier))
    chance = chances([WORDING_SHARE * a + b for a, b in zip(worded, setting, strict=True)])
    label, sure = _likeliest(chance, pooled=ruled.type not in AMENDING_TYPES)
    trigger = ruled
    if label != ruled.type and sure >= (NAMES if ruled.type == "message" else OVERRULES):
        trigger = Trigger(label, "classifier") if _may_name(label, part, effects) else ruled
    least = max(FITS, RIVALS * earlier[0].chance) if earlier else FITS
    amended = tuple(one.turn for one in earlier or () if one.chance >= least)[:MAX_TARGETS]
    if trigger.type in AMENDING_TYPES:
        return Guess(trigger, amended)
    if amended and trigger.type == "message" and amending(chance) >= ORDERS:
        return Guess(AHEAD, amended)
    return Guess(trigger)


def setting_signs(
    part: Part, ruled: Trigger, effects: Sequence[Effect], earlier: list[Candidate] | None
) -> list[str]:
    """`earlier` is None where the earlier turns were not looked at."""
    signs = [f"rule:{ruled.rule}", f"type:{ruled.type}", f"intent:{part.intent}"]
    signs.append(f"revision:{part.revision and part.revision.cue}")
    signs += {f"{one.claim.sort}:{one.verdict}" for one in effects}
    if not earlier:
        return [*signs, "unseen" if earlier is None else "first"]
    best = earlier[0]
    return [*signs, f"fit:{int(5 * best.chance)}", *(f"target {sign}" for sign in best.signs)]


def _replies(draft: Draft) -> bool:
    last = next(filter(is_turn, draft.recent()), None)
    return last is not None and last.speaker not in (None, draft.event.speaker)


def _likeliest(chance: list[float], *, pooled: bool) -> tuple[EventType, float]:
    """The likeliest trigger and its chance. If `pooled`, a change and a correction count together."""
    best = max(range(1, len(LABELS)), key=chance.__getitem__)
    if pooled and amending(chance) >= chance[best]:
        return LABELS[max(AMENDING, key=chance.__getitem__)], amending(chance)
    return LABELS[best], chance[best]


def _may_name(label: EventType, part: Part, effects: Sequence[Effect]) -> bool:
    """A spike is forgotten in a day, so no guess makes one. The rules know best which ids are new."""
    if label == "entity_anchor":
        unknown = all(claim.sort != "entity" for claim in part.claims) or bool(effects)
        return unknown and any(map(str.isdigit, part.text))
    return label != "value_spike"
