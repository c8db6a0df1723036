"""Finds what a correction or a change with no key is about, and whether that is clear."""

from dataclasses import dataclass
from itertools import pairwise

from mnemolog.language.terms import terms
from mnemolog.memory.draft import Draft
from mnemolog.memory.talk.resolve import is_turn, last_question
from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.perceived import Claim, Part, Revision
from mnemolog.perception.rules.values import (
    CLEAR_LEAD,
    MEASURES,
    Said,
    Swaps,
    holds,
    likeness,
    named_swap,
    rival_swaps,
)
from mnemolog.perception.sentences import plain
from mnemolog.schemas.record import Record

BARE_REACH = 4  # how many of the speaker's turns back a value alone can point
TOPIC_REACH = 16
MAX_RIVALS = 3
MAX_TARGET_CHARS = 600
LEAD_CHARS = 4
# The share of a turn's topic that a later turn repeats, if it may overtake it, and if it tells it anew.
ABOUT, RESTATED = 0.3, 0.6
COMMON_SHAPES = frozenset({"number", "day", "time", "daytime", "relative", "size", "money"})


@dataclass(frozen=True, slots=True)
class Target:
    turn: Record
    # What to put in place of what. With none, the target is unclear: both stay, the newer first.
    swaps: Swaps = ()


def find_target(draft: Draft, part: Part, revision: Revision, claims: list[Claim]) -> Target | None:
    search = _Search(draft, part, revision)
    if revision.cue == "withdrawal":
        if last_question(draft) is not None:
            return None  # "forget that" may turn down an offer
        return next((Target(turn, ((turn.text, ""),)) for turn, _ in search.close), None)
    found = search.by_name() or search.by_topic()
    # A turn that states a fact has named its subject: a move to Porto is about no other turn with a city.
    if not any(claim.value is not None and claim.sort == "fact" for claim in claims):
        found = found or search.by_shape(search.close)
    if found and search.turns_to_the_speaker(found.turn):
        return None
    if not revision.corrects:
        return found
    found = found or search.by_fact(claims) or search.by_shape(search.answer) or search.by_position()
    event = draft.event
    if (
        found
        and found.turn.role != "assistant"
        and (found.turn.speaker != event.speaker or event.role == "assistant")
    ):
        return Target(found.turn)  # to contradict someone is not to take their words back
    return found


def _differ(later: Said, earlier: Said) -> bool:
    """Whether each has a word that the other lacks, before the same word of their topic."""
    shared = later.topic & earlier.topic
    leads = [
        {word for lead, word in pairwise(terms(one.text)) if lead in one.topic - shared and word in shared}
        for one in (later, earlier)
    ]
    return not leads[0].isdisjoint(leads[1])


class _Search:
    """Each way of looking gives the target, or None to leave it to the next."""

    def __init__(self, draft: Draft, part: Part, revision: Revision) -> None:
        event, words = draft.event, lexicon(part.language)
        self.revision, self.words, self.nearby = revision, words, draft.nearby()
        self.said = Said(revision.sentence or plain(part.text), words)
        self.new = Said(revision.new, words)
        if not revision.corrects:
            # "I switched yesterday" dates the change, and gives no new day.
            self.new.values = [
                one
                for one in self.new.values
                if not (
                    one.shape == "day" and (words["gone_by"].match(one.text) or one.start > self._reach())
                )
            ]
        if revision.cue == "replacement" and self.new.values and self.new.values[0].start > 3 * LEAD_CHARS:
            self.new.values = []
        # Where a correction's target was rewritten, the rewritten memory stands for the correction.
        spent = {id for one in self.nearby if is_turn(one) and one.fact is not None for id in one.origins}
        turns = [one for one in self.nearby if is_turn(one) and one.id not in spent]
        ids = {claim.fact.object for claim in part.claims if claim.sort == "entity"}
        own = [
            one
            for one in turns
            if (one.speaker, one.role or "user") == (event.speaker, event.role or "user")
            or ids.intersection(one.entities)
            if len(one.text) <= MAX_TARGET_CHARS
            and not one.pasted
            and (revision.corrects or self._states(one))
        ]
        self.own = [(one, draft.said(one.text, part.language)) for one in own[:TOPIC_REACH]]
        if not revision.corrects and self.said.labels:
            self.own = [pair for pair in self.own if not pair[1].labels or pair[1].labels & self.said.labels]
        self.close = [pair for pair in self.own if pair[0].session_id == event.session_id][:BARE_REACH]
        self.last = turns[0] if turns and turns[0].session_id == event.session_id else None
        # What the other side has just said: "no, it's the 15th" may correct that.
        other = (
            self.last
            if self.last not in own and self.last and len(self.last.text) <= MAX_TARGET_CHARS
            else None
        )
        self.answer = [(other, draft.said(other.text, part.language))] if other else []
        shared = [pair for pair in self.own if self.said.topic and pair[1].shared(self.said)]
        self.on_topic = sorted(shared, key=lambda pair: -pair[1].shared(self.said))[:MAX_RIVALS]

    def by_name(self) -> Target | None:
        """The target is named, as in "Thursday, not Tuesday"."""
        if self.revision.old and self.revision.new:
            for turn, earlier in (*self.on_topic, *self.close, *self.answer):
                if swaps := named_swap(earlier, self.revision.old, self.new, self.words):
                    return Target(turn, swaps)
        return None

    def by_topic(self) -> Target | None:
        """The same words around another value."""
        cue, said = self.revision.cue, self.said
        for turn, earlier in self.on_topic:
            if cue != "firm" and not (
                said.is_about_people_of(earlier) and (cue == "soft" or self._overlaps(earlier))
            ):
                continue
            swaps = rival_swaps(self.new, earlier, self.revision)
            restated = earlier.shared(said) >= RESTATED * len(earlier.topic)
            within = earlier.shared(said) >= RESTATED * len(said.topic)
            if swaps is not None and (cue != "soft" or within or restated):
                clear = restated and within if cue == "change" else within or (restated and cue != "soft")
                # The staging server is not the prod server.
                clear &= not _differ(said, earlier)
                clear &= cue != "change" or not self.words["one_off"].search(said.text)
                return Target(turn, swaps if clear else ())
        return None

    def by_shape(self, turns: list[tuple[Record, Said]]) -> Target | None:
        """A value alone replaces the latest one of its kind, unless an earlier one is much more like it."""
        cue, corrects, new = self.revision.cue, self.revision.corrects, self.new
        alone = len(self.said.topic) <= (0 if cue in ("soft", "change") else 1)
        if not alone and cue == "soft":
            alone = self._is_bare(new.text) and not self.words["limited"].search(new.text)
            turns = turns if alone else []
        elif cue == "replacement":
            # In "my dentist moved to 4pm", one word names what has changed.
            alone &= self.said.topic <= new.terms
        elif cue == "change":
            # Among other words, only a value of a telling kind points at its rival: an email, not a number.
            new = Said(new.text, self.words)
            new.values = [one for one in self.new.values if alone or one.shape not in COMMON_SHAPES]
        found = [
            (turn, swaps)
            for turn, earlier in (turns if new.values else ())
            if corrects or self.said.people <= earlier.people
            if (swaps := rival_swaps(new, earlier, self.revision)) is not None
        ]
        if not found:
            return None
        alike = [max((likeness(*swap) for swap in swaps), default=0.0) for _, swaps in found]
        best = alike.index(max(alike))
        turn, swaps = found[best if alike[best] >= alike[0] + 2 * CLEAR_LEAD else 0]
        if cue == "soft" and turns is self.close and self._is_a_reply(swaps):
            return None
        if cue == "replacement" and self.words["past"].search(turn.text):
            return Target(turn)  # what is over can only be corrected
        known, common = Said(turn.text, self.words), all(one.shape in COMMON_SHAPES for one in new.values)
        if cue == "replacement" and self.words["own_change"].search(self.said.text):
            # "I switched to Linux" changes what the speaker uses, and not every turn that names Windows.
            alone &= not (common or known.people) and self.words["in_use"].match(known.text) is not None
        if cue == "firm" and common:
            # A number among other words or numbers may count anything: "typo in line 3".
            label = terms(new.text[: new.values[0].start].rpartition(",")[2])[-1:]
            alone &= (self.said.topic - known.terms).isdisjoint(label)
            alone &= len({one.text for one in new.values if one.shape == "number"}) <= len(known.values)
        # With words of its own that the target lacks, the turn may be about something else. So may a change
        # where several turns have such a value.
        return Target(turn, swaps if alone and (corrects or (cue != "change" and len(found) == 1)) else ())

    def by_fact(self, claims: list[Claim]) -> Target | None:
        """A value of no known shape replaces that of the last turn's one fact, or that turn's one name."""
        if not self.close:
            return None
        (turn, earlier), words, firm = self.close[0], self.words, self.revision.cue == "firm"
        derived = [one.fact for one in self.nearby if one.fact and one.key and turn.id in one.origins]
        facts = [one for one in derived if one.object in earlier.text]
        for claim in claims:
            rivals = [
                one
                for one in facts
                if (one.subject, one.predicate) == (claim.fact.subject, claim.fact.predicate)
            ]
            if firm and claim.many and not claim.retracts and len(rivals) == 1 and rivals[0] != claim.fact:
                return Target(turn, ((rivals[0].object, claim.fact.object),))
        new = self.revision.new
        if claims or not words["bare_value"].fullmatch(new) or new.casefold() in earlier.text.casefold():
            return None
        named = words["title"].fullmatch(new) is not None
        olds = [one.object for one in facts if not any(map(str.isdigit, one.object))]
        olds = olds or (words["named"].findall(earlier.text) if named else [])
        if len(olds) > 1:
            olds = [one for one in olds if likeness(one, new)] or olds
        if len(olds) == 1 and (firm or (named and words["title"].fullmatch(olds[0]))):
            return Target(turn, ((olds[0], new),))
        return Target(turn) if olds and (firm or named or words["restating"].search(self.said.text)) else None

    def by_position(self) -> Target | None:
        """A correction that fits nothing is about the turn that shares its words, or else the last one."""
        if self.revision.cue == "soft":
            restates = self._is_bare(self.new.text) and self.words["restating"].search(self.said.text)
            if not (restates or self._is_only_a_contrast()):
                return None
        turns = [turn for turn, _ in (*self.on_topic, *self.close[:1])]
        turn = turns[0] if turns else self.last
        return None if turn is None else Target(turn)

    def turns_to_the_speaker(self, earlier: Record) -> bool:
        """As "actually I'm 30" does after "my son is 5"."""
        if self.new.people or not self.words["own_clause"].match(self.new.text):
            return False
        return bool(Said(earlier.text, self.words).people)

    def _is_a_reply(self, swaps: Swaps) -> bool:
        """Whether a value alone answers or contradicts the other side's last turn: "actually 4"."""
        if not self.answer or self.words["restating"].search(self.said.text):
            return False
        other = self.answer[0][1]
        if any(holds(other.text.lower(), old.lower()) for old, _ in swaps):
            return False
        asked = self.words["asks_for"].search(other.text)
        shapes = {one.shape if one.shape in MEASURES else "other" for one in self.new.values}
        return bool(asked and asked.lastgroup in shapes) or bool(rival_swaps(self.new, other, self.revision))

    def _has_facts(self, turn: Record) -> bool:
        return any(turn.id in one.origins for one in self.nearby)

    def _overlaps(self, earlier: Said) -> bool:
        return earlier.shared(self.said) >= ABOUT * max(len(earlier.topic), len(self.said.topic) / 2)

    def _is_only_a_contrast(self) -> bool:
        old, new = self.revision.old, self.new.text
        return bool(
            old and self._is_bare(old) and self._is_bare(new) and len(self.said.text) <= len(old + new) + 16
        )

    def _is_bare(self, text: str) -> bool:
        return self.words["value_phrase"].fullmatch(text) is not None

    def _reach(self) -> int:
        """In "moved to Berlin on Monday", the day is not the new value."""
        return LEAD_CHARS if self.revision.cue == "replacement" else len(self.revision.new)

    def _states(self, turn: Record) -> bool:
        """A question has no value that a change could overtake."""
        return not turn.text.rstrip().endswith(("?", "？")) or self._has_facts(turn)
