"""Finds what a correction or a change with no key is about, and whether that is clear."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from mnemolog.schemas.record import Record
from mnemolog.stream_processors.rules.analysis.passage import plain
from mnemolog.stream_processors.rules.analysis.values import MEASURES, Shaped, gist, shapes_in
from mnemolog.stream_processors.rules.draft import Draft
from mnemolog.stream_processors.rules.encoded import Claim, Part, Revision
from mnemolog.stream_processors.rules.lexicon import Lexicon, lexicon
from mnemolog.stream_processors.rules.talk.resolving import is_turn
from mnemolog.stream_processors.rules.talk.said import Said

BARE_REACH = 4  # how many of the speaker's turns back a value alone can point
TOPIC_REACH = 16
MAX_TARGET_CHARS = 600
LEAD_CHARS = 12
MAX_RIVALS = 3
COMMON_SHAPES = frozenset({"number", "day", "time", "daytime", "relative", "size", "money"})
CLEAR_LEAD = 0.15  # in likeness, of one candidate over the next
ABOUT = 0.3  # the share of a turn's topic that a later turn repeats, if it may overtake it
RESTATED = 0.6  # the share of a turn's topic that a later turn repeats, if it tells the same thing anew


@dataclass(frozen=True, slots=True)
class Target:
    turn: Record
    # What to put in place of what. With none, the target is unclear: both stay, in marked order.
    swaps: tuple[tuple[str, str], ...] = ()


def find_target(draft: Draft, part: Part, revision: Revision, claims: list[Claim]) -> Target | None:
    words, event = lexicon(part.language), draft.event
    nearby = draft.nearby()
    # Where a correction's target was rewritten, the rewritten memory stands for the correction.
    spent = {id for one in nearby if one.key is None and one.fact is not None for id in one.origins}
    in_session = [one for one in draft.recent() if is_turn(one)]
    turns = [
        one
        for one in nearby
        if is_turn(one) and len(one.text) <= MAX_TARGET_CHARS and one.id not in spent
        if one.speaker == event.speaker and (one.role or "user") == (event.role or "user")
    ][:TOPIC_REACH]
    if not revision.corrects:
        turns = [one for one in turns if _states(one, nearby)]
    close = [one for one in turns if one.session_id == event.session_id][:BARE_REACH]
    if revision.cue == "withdrawal":
        return Target(close[0], ((close[0].text, ""),)) if close else None

    said, new = Said(revision.sentence or plain(part.text), words), Said(revision.new, words)
    if not revision.corrects:
        # "I switched yesterday" dates the change, and gives no new day.
        new.values = [one for one in new.values if not words["gone_by"].match(one.text)]
    if revision.cue == "replacement":
        new.values = [one for one in new.values if one.shape != "day" or one.start <= LEAD_CHARS]
    earlier = {one.id: Said(plain(one.text), words) for one in turns}
    on_topic = sorted(
        (one for one in turns if said.topic and earlier[one.id].shared(said)),
        key=lambda one: -earlier[one.id].shared(said),
    )[:MAX_RIVALS]
    if revision.old and revision.new:
        for turn in dict.fromkeys(one.id for one in (*on_topic, *close)):
            if swaps := _named_swap(earlier[turn], revision.old, new, words):
                return Target(next(one for one in turns if one.id == turn), swaps)

    target = _by_topic(revision, said, new, [(one, earlier[one.id]) for one in on_topic])
    if target is None:
        target = _by_shape(revision, said, new, [(one, earlier[one.id]) for one in close])
    if target is None and close and revision.corrects:
        target = _by_fact(revision, close[0], earlier[close[0].id], nearby, claims, words)
    if target is not None or revision.cue == "soft":
        return target
    if revision.corrects:
        # "No, the other one" may well be about what the assistant said.
        return next((Target(one) for one in (*on_topic, *in_session)), None)
    return next((Target(one) for one in on_topic if _is_about(said, earlier[one.id])), None)


def _states(turn: Record, nearby: list[Record]) -> bool:
    """A question has no value that a change could overtake."""
    return not turn.text.rstrip().endswith(("?", "？")) or any(turn.id in one.origins for one in nearby)


def _is_about(said: Said, earlier: Said) -> bool:
    shared = earlier.shared(said)
    return _same_people(said, earlier) and shared >= ABOUT * max(len(earlier.topic), len(said.topic) / 2)


def _same_people(said: Said, earlier: Said) -> bool:
    return said.people == earlier.people or bool(said.people & earlier.people)


def _named_swap(earlier: Said, old: str, new: Said, words: Lexicon) -> tuple[tuple[str, str], ...]:
    """ "Thursday, not Tuesday" names its target."""
    at = earlier.text.casefold().find(old.casefold())
    around = earlier.text[max(at - 1, 0) : at] + earlier.text[at + len(old) : at + len(old) + 1]
    if at < 0 or (old.isascii() and any(one.isascii() and one.isalnum() for one in around)):
        return ()
    found = earlier.text[at : at + len(old)]
    for value in shapes_in(found):
        if other := next(
            (one for one in new.values if one.shape == value.shape and one.text != value.text), None
        ):
            return ((value.text, other.text),)
    if words["opinion"].match(old):
        return ()
    # "My name is Jon, not John" says the words before the value again.
    value_text = new.text
    for size in range(min(at, len(new.text) - 1), 0, -1):
        lead = earlier.text[at - size : at].casefold()
        if (start := new.text.casefold().rfind(lead)) >= 0 and (size > 3 or not lead.isascii()):
            value_text = new.text[start + size :]
            break
    return ((found, value_text),) if value_text else ()


def _by_topic(revision: Revision, said: Said, new: Said, turns: list[tuple[Record, Said]]) -> Target | None:
    for turn, earlier in turns:
        if not (revision.corrects or _is_about(said, earlier)):
            continue
        swaps = _swaps(new, earlier, corrects=revision.corrects)
        if swaps is None or not (_same_people(said, earlier) or revision.cue == "firm"):
            continue
        shared = earlier.shared(said)
        restated = shared >= RESTATED * len(earlier.topic)
        within = shared >= RESTATED * len(said.topic)
        if revision.cue == "soft" and not (within or restated):
            continue
        clear = within if revision.cue != "change" else restated and within
        clear |= restated and revision.cue in ("firm", "replacement")
        return Target(turn, swaps if clear else ())
    return None


def _by_shape(revision: Revision, said: Said, new: Said, turns: list[tuple[Record, Said]]) -> Target | None:
    """A value alone replaces the latest one of its kind, unless an earlier one is much more like it."""
    alone = len(said.topic) <= (0 if revision.cue in ("soft", "change") else 1)
    if not alone and revision.cue in ("soft", "change"):
        # Among other words, only a value of a telling kind points at its rival: an email, not a number.
        new.values = [one for one in new.values if one.shape not in COMMON_SHAPES]
        turns = turns[:2] if revision.cue == "change" else []
    if not new.values:
        return None
    found = [
        (turn, swaps)
        for turn, earlier in turns
        if revision.corrects or said.people <= earlier.people
        if (swaps := _swaps(new, earlier, corrects=revision.corrects)) is not None
    ]
    if not found:
        return None
    likeness = [max((_likeness(*swap) for swap in swaps), default=0.0) for _, swaps in found]
    best = likeness.index(max(likeness))
    turn, swaps = found[best if likeness[best] >= likeness[0] + 2 * CLEAR_LEAD else 0]
    # With words of its own that the target lacks, the turn may be about something else.
    return Target(turn, swaps if alone and revision.cue != "change" else ())


def _swaps(new: Said, earlier: Said, *, corrects: bool) -> tuple[tuple[str, str], ...] | None:
    """None if no value of `new` has a rival in `earlier`; empty if it is unclear which one is meant."""
    if not new.values:
        return None
    swaps, known = [], {gist(one.text) for one in earlier.values}
    kept = {gist(one.text) for one in new.values}
    for value in new.values:
        if gist(value.text) in known or (value.shape == "relative" and not corrects):
            continue
        rivals = [one for one in earlier.values if one.shape == value.shape and gist(one.text) not in kept]
        if not rivals and value.shape == "number":
            # "At 3pm", "sorry, 4": the number in a time, a date or a sum.
            rivals = [one for one in earlier.values if one.shape in MEASURES and gist(one.text) not in kept]
            rivals = [part for one in rivals for part in _numbers(one, value)]
        scores = sorted(
            (_fit(value, new, one, earlier), one.text) for one in {one.text: one for one in rivals}.values()
        )
        if len(scores) > 1 and scores[-1][0] - scores[-2][0] < CLEAR_LEAD:
            return ()
        if scores:
            swaps.append((scores[-1][1], value.text))
    return tuple(swaps) or None


def _numbers(within: Shaped, like: Shaped) -> list[Shaped]:
    digits = "".join(one if one.isdigit() or one in ",." else " " for one in within.text).split()
    return [within._replace(text=one) for one in digits if abs(len(one) - len(like.text)) <= 1]


def _fit(value: Shaped, new: Said, rival: Shaped, earlier: Said) -> float:
    """How alike two values are, and the words beside them."""
    after = new.text[value.end :].strip()[:3].casefold(), earlier.text[rival.end :].strip()[:3].casefold()
    before = (
        new.text[: value.start].strip()[-4:].casefold(),
        earlier.text[: rival.start].strip()[-4:].casefold(),
    )
    beside = sum(
        bool(one) and (one == other or (not one.isascii() and one[edge] == other[edge:][:1]))
        for (one, other), edge in ((after, 0), (before, -1))
    )
    return beside + (_likeness(rival.text, value.text) if value.shape in MEASURES - {"day", "time"} else 0)


def _likeness(old: str, new: str) -> float:
    return SequenceMatcher(None, old.casefold(), new.casefold()).ratio()


def _by_fact(
    revision: Revision, turn: Record, earlier: Said, nearby: list[Record], claims: list[Claim], words: Lexicon
) -> Target | None:
    """A value of no known shape replaces the value of the last turn's one fact, or that turn's one name."""
    facts = [
        one.fact for one in nearby if one.fact and turn.id in one.origins and one.fact.object in earlier.text
    ]
    for claim in claims:
        rivals = [
            one for one in facts if (one.subject, one.predicate) == (claim.fact.subject, claim.fact.predicate)
        ]
        if revision.cue == "firm" and claim.many and not claim.retracts and len(rivals) == 1:
            return Target(turn, ((rivals[0].object, claim.fact.object),))
    new = revision.new
    if claims or not words["bare_value"].fullmatch(new) or new.casefold() in earlier.text.casefold():
        return None
    named = words["title"].fullmatch(new) is not None
    if revision.cue == "soft" and not named:
        return None
    olds = [one.object for one in facts if not any(map(str.isdigit, one.object))]
    if not olds and named:
        olds = words["named"].findall(earlier.text)
    if len(olds) > 1:
        olds = [one for one in olds if _likeness(one, new) >= 0.5] or olds
    if len(olds) == 1 and (revision.cue == "firm" or words["title"].fullmatch(olds[0])):
        return Target(turn, ((olds[0], new),))
    return Target(turn) if olds else None
