"""Examples for the statement head: labelled turns, respelled, rewritten, and joined into longer turns."""

import re
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from training import rewrites
from training.corpus import Booking, Label, Turn
from training.spelling import Speller

# Text, with whom and what it is about if it is a statement.
Stretch = tuple[str, tuple[str, str] | None]

_NAME = re.compile(r"my name is ([a-z]{3,})|我叫([一-鿿]{2,3})[。，]")
# The sets have few statements on these topics.
_RARE = ("health", "travel", "beliefs", "plans", "events")


class TurnExample(NamedTuple):
    text: str
    offset: int
    labels: tuple[Label, ...] | None  # None where the turn's statements were not labelled
    change: float | None  # None where it is not known whether it announces one


class TurnExamples:
    def __init__(self, turns: list[Turn], changes: set[tuple[str, int]], speller: Speller, random: Random):
        self._turns = turns
        self._changes = changes
        self._speller = speller
        self._random = random
        self._names = ["user", *sorted({a or b for turn in turns for a, b in _NAME.findall(turn.text)})]

    def single(self) -> Iterator[TurnExample]:
        for turn in self._turns:
            yield self._example(_stretches(turn), self._change(turn))

    def joined(self) -> Iterator[TurnExample]:
        """Every turn once more, among others. Real turns are longer than those of the sets."""
        for language in ("en", "zh"):
            turns = [turn for turn in self._turns if turn.language == language]
            self._random.shuffle(turns)
            while turns:
                group = [turns.pop() for _ in range(min(self._random.choice((2, 2, 3, 3, 4, 6)), len(turns)))]
                stretches: list[Stretch] = []
                for turn in group:
                    self._append(stretches, _stretches(turn), language)
                changes = [self._change(turn) for turn in group]
                yield self._example(stretches, 1.0 if 1.0 in changes else None if None in changes else 0.0)

    def rewritten(self, count: int) -> Iterator[TurnExample]:
        """Statements with another subject or no object, supposed, or ended."""
        random = self._random
        statements = [(turn, label) for turn in self._turns for label in turn.labels]
        plain = {
            each: [t for t in self._turns if t.language == each and not t.labels] for each in ("en", "zh")
        }
        while count:
            turn, label = random.choice(statements)
            text, other = (
                rewrites.bare(turn.text[label.start : label.end]),
                random.choice(plain[turn.language]),
            )
            if label.about != "user" or re.search("[.?。？]", text):
                continue
            text, about, change = self._rewrite(text, turn.language, other.text)
            if text is None:
                continue
            stretches: list[Stretch] = []
            parts = [[(text, (about, label.topic) if about else None)]]
            if random.random() < 0.4:
                parts.insert(random.randrange(2), [(other.text, None)])
            for part in parts:
                self._append(stretches, part, turn.language, run_on=False)
            yield self._example(stretches, change)
            count -= 1

    def alone(self) -> Iterator[TurnExample]:
        """The scarcer statements, each as a turn of its own."""
        for turn in self._turns:
            for label in turn.labels:
                if label.topic in _RARE or turn.source != "personachat":
                    text = rewrites.bare(turn.text[label.start : label.end])
                    example = self._example([(text, label[2:])], None)
                    yield from [example] * (2 if label.topic in _RARE else 1)

    def plain_clauses(self) -> Iterator[TurnExample]:
        """They balance `alone`, which would teach that any short clause is a statement."""
        for turn in self._turns:
            if not turn.labels and turn.source in ("xpersona", "kvpi", "lifebench"):
                clauses = [each.strip() for each in re.split("[。，！]", turn.text) if len(each.strip()) > 3]
                if clauses:
                    yield self._example([(max(clauses, key=lambda each: "我" in each), None)], None)

    def allergies(self) -> Iterator[TurnExample]:
        for turn in self._turns:
            for label in turn.labels:
                text = rewrites.allergic(rewrites.bare(turn.text[label.start : label.end]))
                if text and label.topic == "food":
                    for each in filter(None, (text, text, rewrites.ended(text, self._random))):
                        yield self._example([(each, ("user", "health"))], each != text)

    def surrounded(self) -> Iterator[TurnExample]:
        """Talk of oneself that does not last, between statements and sometimes addressed by name."""
        random = self._random
        stating = [turn for turn in self._turns if turn.labels and turn.language == "en"]
        for turn in self._turns:
            if turn.source == "personachat" and not turn.labels and re.search(r"\b(?:i|my|me)\b", turn.text):
                text, name = turn.text, random.choice([each for each in self._names if each.isascii()])
                if random.random() < 0.3:
                    text = re.sub(
                        r"(?= [.!]|$)", random.choice((" ", " , ")) + name.capitalize(), text, count=1
                    )
                    yield self._example([(text, None)], 0)
                stretches: list[Stretch] = []
                for part in (
                    _stretches(random.choice(stating)),
                    [(text, None)],
                    _stretches(random.choice(stating)),
                ):
                    self._append(stretches, part, "en", run_on=False)
                yield self._example(stretches, None)

    def started(self) -> Iterator[TurnExample]:
        """A new job, with a name in place of the employer half of the time."""
        for turn in self._turns * 2:
            for label in turn.labels:
                text = rewrites.bare(turn.text[label.start : label.end])
                if self._random.random() < 0.5:
                    text = re.sub("(?<=^i work at ).+", self._random.choice(self._names).capitalize(), text)
                if text := rewrites.started(text, self._random):
                    yield self._example([(text, label[2:])], 1)

    def impersonal(self, bookings: Sequence[Booking]) -> Iterator[TurnExample]:
        """A clerk's facts about the world, and a greeting by name, around a labelled turn."""
        random = self._random
        turns = {each: [turn for turn in self._turns if turn.language == each] for each in ("en", "zh")}
        for booking in bookings:
            name = random.choice(self._names).capitalize()
            frames = (
                ("{} !", "hey {} !", "hello {} .", "thanks , {} .") if name.isascii() else ("{}，你好！",)
            )
            parts = [_stretches(random.choice(turns[booking.language])), [(booking.reply, None)]]
            random.shuffle(parts)
            if name.isascii() == (booking.language == "en"):
                parts.insert(0, [(random.choice(frames).format(name), None)])
            stretches: list[Stretch] = []
            for part in parts:
                self._append(stretches, part, booking.language, run_on=False)
            yield self._example(stretches, None)

    def unlabelled(self, text: str, change: float) -> TurnExample:
        return self._example([(text, None)], change)._replace(labels=None)

    def _rewrite(self, text: str, language: str, other: str) -> tuple[str | None, str | None, float]:
        random, english = self._random, language == "en"
        mine = "my " if english else "我"
        match random.choice(
            ("relative", "other", "nobody", "nobody", "object", "supposed", "ended", "ended")
        ):
            case "relative":
                return (
                    rewrites.with_subject(text, mine + random.choice(rewrites.RELATIVES[language])),
                    "relative",
                    0,
                )
            case "other":
                return (
                    rewrites.with_subject(text, mine + random.choice(rewrites.OTHERS[language])),
                    "other",
                    0,
                )
            case "nobody":
                return (
                    rewrites.with_subject(
                        text, random.choice(("you", "you", "he", "she") if english else "你你他她")
                    ),
                    None,
                    0,
                )
            case "object":
                return rewrites.without_object(text, random), None, 0
            case "supposed" if re.match("i |我", text) and random.random() < 0.7:
                return rewrites.supposed(text, other if other.endswith(("?", "？")) else "", random), None, 0
            case _:
                return rewrites.ended(text, random), "user", 1

    def _change(self, turn: Turn) -> float | None:
        if (turn.source, turn.row) in self._changes:
            return 1.0
        return None if turn.source in ("support", "lifebench") and self._random.random() < 0.5 else 0.0

    def _append(
        self, stretches: list[Stretch], more: list[Stretch], language: str, run_on: bool = True
    ) -> None:
        if stretches:
            last, mark = stretches.pop()
            english = language == "en"
            if (
                run_on
                and more[0][0].startswith(("i ", "my ", "我"))
                and "?" not in last
                and "？" not in last
                and self._random.random() < 0.3
            ):
                last = rewrites.bare(last) if not stretches else last.rstrip(" .,!。，！")
                gap = (
                    self._random.choice((" , and ", " and ", " , but ", " - ", " , ", " , so "))
                    if english
                    else "，"
                )
            else:
                if not last.rstrip().endswith(tuple(".!?。！？")):
                    last = last.rstrip(" ,，") + (" ." if english else "。")
                gap = " " if english else ""
            stretches += [(last, mark), (gap, None)]
        stretches += more

    def _example(self, stretches: Sequence[Stretch], change: float | None) -> TurnExample:
        text, labels = "", []
        for words, (_, mark) in zip(
            self._speller.respell([text for text, _ in stretches], self._random), stretches, strict=True
        ):
            if mark:
                labels.append(Label(len(text), len(text) + len(words), *mark))
            text += words
        prefix = f"{self._random.choice(self._names).capitalize()}: " if self._random.random() < 0.35 else ""
        return TurnExample(prefix + text, len(prefix), tuple(labels), change)


def _stretches(turn: Turn) -> list[Stretch]:
    stretches: list[Stretch] = []
    done = 0
    for label in sorted(turn.labels):
        stretches += [
            (turn.text[done : label.start], None),
            (turn.text[max(done, label.start) : label.end], label[2:]),
        ]
        done = max(done, label.end)
    return [each for each in [*stretches, (turn.text[done:], None)] if each[0]]
