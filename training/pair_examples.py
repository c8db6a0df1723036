"""Examples for the replacement head: pairs of an earlier and a later text, and whether the later replaces it.

Every wording that marks a change is put on unrelated pairs too, so that the wording alone decides nothing.
"""

import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

from training import rewrites
from training.corpus import Attribute, Booking, Turn
from training.spelling import Speller

# Two jobs or homes, with no word of a change: the later is probably the present one.
_UNANNOUNCED = 0.75
_ADDITIVE = ("hobbies", "media", "pets", "food", "travel", "health", "social", "traits")
_NUMBER = re.compile(r"(?<![\w:.])\d+(?::\d\d)?(?![a-z\d:])|(?<=[一-鿿])\d+(?::\d\d)?")
_SLOTS = {
    "餐厅/食物": "restaurant/food", "餐厅/价格范围": "restaurant/pricerange", "餐厅/时间": "restaurant/time",
    "餐厅/区域": "restaurant/area", "旅馆/价格范围": "hotel/pricerange", "旅馆/停留天数": "hotel/stay",
    "旅馆/区域": "hotel/area", "旅馆/类型": "hotel/type", "旅馆/星级": "hotel/stars",
    "景点/类型": "attraction/type", "景点/区域": "attraction/area",
}  # fmt: skip
_DAYS = {
    "en": ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"],
    "zh": ["周一", "周二", "周三", "周四", "周五", "周六", "周日"],
}
_DAY = re.compile("|".join(_DAYS["en"] + _DAYS["zh"]), re.IGNORECASE)
_THING = re.compile(
    r"\b(?:[Mm]y|[Tt]he|[Oo]ur) ((?:[a-z]{3,} )?[a-z]{3,})(?= (?:is|was|has|to|on|for|at|in)\b| ?[.?]|$)"
)
_SWAP = {
    "en": ["sorry , {new} not {old}", "i meant {new} , not {old}", "not {old} , {new}",
           "change {old} to {new}", "make it {new} instead of {old}", "it is {new} , not {old}"],
    "zh": ["不是{old}，是{new}", "把{old}改成{new}", "说错了，是{new}不是{old}"],
}  # fmt: skip
_INSTEAD = {
    "en": ["actually make it {}", "let's do {} instead", "can we move it to {} ?", "change it to {}"],
    "zh": ["改到{}吧", "还是{}吧", "换成{}"],
}
_MOVES = {
    "en": ["i moved to {}", "we just moved to {}", "i have moved to {}", "i relocated to {}"],
    "zh": ["我搬到{}了", "我们搬家到{}了", "我上个月搬去了{}"],
}
_NO_MOVES = {
    "en": ["i might move to {}", "i almost moved to {}", "i am visiting {} now", "i have not moved to {}",
           "should i move to {} ?", "i just got back from {}"],
    "zh": ["我可能会搬到{}", "我没有搬到{}", "我到{}出差了", "我想搬去{}"],
}  # fmt: skip


class Pair(NamedTuple):
    earlier: str
    later: str
    replaces: float
    announces_change: bool | None  # None where the later text's own label says so


class PairExamples:
    def __init__(
        self,
        turns: Sequence[Turn],
        attributes: Sequence[Attribute],
        bookings: Sequence[Booking],
        speller: Speller,
        random: Random,
    ) -> None:
        self._turns, self._attributes, self._bookings = turns, attributes, bookings
        self._speller, self._random = speller, random
        self._things = [thing for turn in turns for thing in _THING.findall(turn.text)]

    def all(self) -> Iterator[Pair]:
        pairs = [pair for language in ("en", "zh") for pair in self._pairs(language)]
        for pair in (*pairs, *self._hired(), *self._unrelated(pairs)):
            if pair.earlier != pair.later:
                yield pair._replace(earlier=self._speller(pair.earlier), later=self._speller(pair.later))

    def _pairs(self, language: str) -> Iterator[Pair]:
        turns = [turn for turn in self._turns if turn.language == language]
        talk = [turn.text for turn in turns if "multiwoz" not in turn.source][::5]
        yield from self._booked(language, talk)
        yield from self._attributed(language, talk)
        yield from self._ended_or_added(turns)
        yield from self._swapped(turns, language)
        yield from self._named(turns)
        yield from self._numbered(turns)

    def _unrelated(self, pairs: Sequence[Pair]) -> Iterator[Pair]:
        """A change of any kind, after a statement on a topic where things add up."""
        statements = [
            rewrites.bare(turn.text[label.start : label.end])
            for turn in self._turns[::3]
            for label in turn.labels
            if label.topic in _ADDITIVE
        ]
        for later in [*dict.fromkeys(pair.later for pair in pairs if pair.announces_change)][::2]:
            if not _share_words(earlier := self._random.choice(statements), later):
                yield Pair(earlier, later, 0, True)

    def _hired(self) -> Iterator[Pair]:
        for new in self._attributes:
            if new.value and (later := rewrites.started(rewrites.bare(new.text), self._random)):
                jobs = [old for old in self._attributes if old.name == "job" and old.value]
                for old in (*self._random.sample(jobs, 4), *self._random.sample(self._attributes, 6)):
                    yield Pair(old.text, later, float(old in jobs and old.value != new.value), True)

    def _booked(self, language: str, talk: Sequence[str]) -> Iterator[Pair]:
        random = self._random
        bookings = [each for each in self._bookings if each.language == language]
        changes = [(each, change) for each in bookings for change in each.changes]
        for booking in bookings:
            replaced = {change["old_turn"] for change in booking.changes}
            for place, text in enumerate(booking.earlier):
                if place in replaced:
                    yield from [Pair(text, booking.text, 1, None)] * 3
                # Another turn that names the old value is replaced as well, though it has no label.
                elif not any(change["old"] in text.lower() for change in booking.changes) and (
                    replaced or place >= len(booking.earlier) - 4
                ):
                    yield Pair(text, booking.text, 0, None)
        for booking, change in changes:
            # From either language, since the Chinese changes are few.
            alike = [
                (other, its)
                for other in self._bookings
                for its in other.changes
                if _slot(its) == _slot(change) and its["old"] != change["new"]
                if other.language == language or language == "zh"
            ]
            if len(booking.text) < (110 if language == "en" else 45):
                for other, its in random.sample(alike, min(6 if language == "en" else 12, len(alike))):
                    yield Pair(other.earlier[its["old_turn"]], booking.text, 0.9, None)
                    if other.language != language:
                        yield Pair(booking.earlier[change["old_turn"]], other.text, 0.9, None)
            for _ in range(2):
                yield Pair(random.choice(talk), booking.text, 0, None)
                yield Pair(booking.earlier[change["old_turn"]], random.choice(talk), 0, None)

    def _attributed(self, language: str, talk: Sequence[str]) -> Iterator[Pair]:
        random = self._random
        known = [each for each in self._attributes if each.turn.language == language]
        valued = [each for each in known if each.value]
        for new in known:
            text = rewrites.bare(new.text)
            laters = [(new.text, new.announces_change), (rewrites.as_change(text, language, random), True)]
            if new.announces_change:
                laters += [(rewrites.as_addition(text, language, random), True), (new.text, True)]
            rivals = [old for old in known if old.name == new.name and old is not new]
            for later, announced in laters:
                for old in random.sample(rivals, min(4, len(rivals))):
                    differs = bool(old.value and new.value and old.value != new.value)
                    earlier = (
                        old.turn.text if len(old.turn.labels) == 1 and random.random() < 0.3 else old.text
                    )
                    yield Pair(earlier, later, differs * (1 if announced else _UNANNOUNCED), announced)
                for old in random.sample(valued, 3):
                    if old.name != new.name and {old.name, new.name} != {"home", "origin"}:
                        yield Pair(old.text, later, 0, announced)
                yield Pair(random.choice(talk), later, 0, announced)
            for _ in range(2 if new.value and rivals else 0):
                yield from self._misdirected(new, rivals, language)
            yield Pair(
                new.text, rewrites.as_change(rewrites.bare(random.choice(talk)), language, random), 0, True
            )

    def _misdirected(self, new: Attribute, rivals: Sequence[Attribute], language: str) -> Iterator[Pair]:
        """The same words of another person, and a move to somewhere that is no home."""
        random, text = self._random, rewrites.bare(new.text)
        people = random.sample(rewrites.RELATIVES[language] + rewrites.OTHERS[language], 2)
        one, another = (("my " if language == "en" else "我") + person for person in people)
        old = random.choice(rivals)
        if theirs := rewrites.with_subject(text, one):
            later = rewrites.as_change(theirs, language, random)
            yield Pair(old.text, later, 0, True)
            yield Pair(theirs, rewrites.as_change(rewrites.bare(old.text), language, random), 0, True)
            for person in (one, another):
                if old.value and (earlier := rewrites.with_subject(rewrites.bare(old.text), person)):
                    yield Pair(earlier, later, float(person == one and old.value != new.value), True)
        if place := re.fullmatch(r"(?:i|we) (?:live|am) in ([a-z ]+)|我(?:住|也)?在(\w+)", text):
            moved = random.choice(_MOVES[language])
            for old in random.sample(rivals, min(6, len(rivals))) if new.name == "home" else ():
                if old.value and old.value != new.value:
                    yield Pair(old.text, moved.format(place[1] or place[2]), 1, True)
                    yield Pair(
                        old.text, random.choice(_NO_MOVES[language]).format(place[1] or place[2]), 0, None
                    )
                    if place[1]:
                        yield Pair(old.text, moved.format(f"the {random.choice(self._things)}"), 0, True)

    def _ended_or_added(self, turns: Sequence[Turn]) -> Iterator[Pair]:
        """ "No longer" ends its own statement and no other. Two hobbies or pets add up."""
        random = self._random
        by_topic: dict[str, list[str]] = {}
        for turn in turns:
            for label in turn.labels:
                by_topic.setdefault(label.topic, []).append(rewrites.bare(turn.text[label.start : label.end]))
        for topic, texts in by_topic.items():
            texts = random.sample(texts, min(len(texts), 220))
            for text in texts:
                language = "en" if text.isascii() else "zh"
                others = [
                    other
                    for other in random.sample(texts, min(len(texts), 3))
                    if not _share_words(text, other)
                ]
                if later := rewrites.ended(text, random):
                    yield from [Pair(text, later, 1, True)] * 2
                    yield from (Pair(other, later, 0, True) for other in others)
                    yield Pair(text, rewrites.as_change(text, language, random), 0, True)
                    # The same words with another ending: "allergic to mango" does not end "allergic to nuts".
                    for other in others[:1]:
                        ending, another = (re.findall(r"[a-z]+$|..$|$", each)[0] for each in (text, other))
                        if ending and another and another not in text:
                            yield Pair(text.removesuffix(ending) + another, later, 0, True)
                if topic in _ADDITIVE and others:
                    yield Pair(others[0], text, 0, None)
                    if random.random() < 0.3:
                        mark = random.choice((rewrites.as_addition, rewrites.as_change))
                        yield Pair(others[-1], mark(text, language, random), 0, mark is rewrites.as_change)

    def _swapped(self, turns: Sequence[Turn], language: str) -> Iterator[Pair]:
        """A number or a day is corrected."""
        random = self._random
        valued = [
            (text, value)
            for text in (rewrites.bare(turn.text) for turn in turns if len(turn.text.encode()) < 130)
            if (value := _NUMBER.search(text) or _DAY.search(text))
        ]
        for text, value in valued:
            old = value[0]
            if old[0].isdigit() and ":" not in old and random.random() < 0.4:
                old = str(random.randrange(10 ** random.randint(2, 5)))
            new = _another(old, language, random)
            before, after = text[: value.start()], text[value.end() :]
            earlier, other = before + old + after, random.choice(valued)[0]
            swap = random.choice(_SWAP[language]).format(old=old, new=new)
            for later in (swap, rewrites.as_change(before + new + after, language, random)):
                yield Pair(earlier, later, 1, True)
                if old not in other and not _share_words(text, other):
                    yield Pair(other, later, 0, True)
            if ":" in old or not old[0].isdigit():
                later = random.choice(_INSTEAD[language]).format(new)
                yield Pair(earlier, later, 0.9, True)
                yield Pair(random.choice(self._attributes).text, later, 0, True)
            yield Pair(earlier, rewrites.as_addition(before + new + after, language, random), 0, False)

    def _named(self, turns: Sequence[Turn]) -> Iterator[Pair]:
        """A change to a named thing replaces what was said of it, and not the same words of another."""
        random = self._random
        predicates = [
            found[1]
            for turn in turns
            if (
                found := re.search(
                    r"\b((?:is|was|has|[a-z]{3,}s) (?:[a-z]+ ){0,2}\d+(?: [a-z]+)?)", turn.text
                )
            )
        ]
        for _ in range(6 * len(predicates)):
            thing, another = random.sample(self._things, 2)
            said, owner = random.choice(predicates), random.choice(("my", "the", "the", "our"))
            said = _NUMBER.sub(str(random.randrange(10 ** random.randint(1, 4))), said)
            changed = _NUMBER.sub(lambda number: _another(number[0], "en", random), said)
            if _share_words(thing, another):
                continue
            frame = random.choice(
                ("{} " + changed, *[rewrites.as_change("{} " + changed, "en", random)] * 3, "i changed {}",
                 "actually {} was wrong", "i changed {} , it " + changed + " now")
            )  # fmt: skip
            announced, later = frame != "{} " + changed, frame.format(f"{owner} {thing}")
            yield Pair(f"{owner} {thing} {said}", later, 1 if announced else _UNANNOUNCED, announced)
            yield Pair(f"{owner} {another} {said}", later, 0, announced)

    def _numbered(self, turns: Sequence[Turn]) -> Iterator[Pair]:
        """A number after a noun names the thing: news of order 12 says nothing of order 13."""
        random = self._random
        states = [
            state
            for turn in turns
            for state in re.findall(r"\b(?:is|was|has been) [a-z]+(?:ed|ing)\b", turn.text)
        ]
        for state in states[:300]:
            thing, number = random.choice(self._things), str(random.randrange(10 ** random.randint(1, 4)))
            earlier, news = f"{thing} {number} {state}", random.choice(states)
            other = _another(number, "en", random)
            yield Pair(earlier, f"{thing} {other} {state}", 0, False)
            yield Pair(earlier, rewrites.as_change(f"{thing} {other} {news}", "en", random), 0, True)
            if news != state:
                yield Pair(earlier, rewrites.as_change(f"{thing} {number} {news}", "en", random), 0.9, True)


def _slot(change: dict[str, Any]) -> str:
    return _SLOTS.get(change["slot"], str(change["slot"]))


def _another(value: str, language: str, random: Random) -> str:
    if not value[0].isdigit():
        return random.choice([day for day in _DAYS[language] if day != value.lower()])
    number, colon, rest = value.partition(":")
    return f"{int(number) + random.randint(1, max(3, int(number) // 2))}{colon}{rest}"


def _share_words(one: str, other: str) -> bool:
    def words(text: str) -> set[str]:
        text = re.sub(r"\b(?:like|love|have|really|the|and|also|play|enjoy)\b|喜欢|我", " ", text.lower())
        return set(re.findall(r"\b[a-z]{3,4}|(?:[一-鿿]{2})", text))

    return bool(words(one) & words(other))
