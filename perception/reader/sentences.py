"""Cuts a turn into the stretches that may be quoted. In doubt a stretch is longer, never shorter."""

import re
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

_WORDS = {
    name: "(?:" + pattern.replace("\n", "") + ")"
    for name, pattern in tomllib.loads(
        files(__package__).joinpath("sentences.toml").read_text("utf-8")
    ).items()
}


def _pattern(template: str) -> re.Pattern[str]:
    return re.compile(template.format_map(_WORDS), re.IGNORECASE)


_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_END = re.compile(
    r"(?P<stop>[.!?]++(?: [.!?]++)*+)[\"'”’)]*+(?:\s++|$)"
    r"|[。！？][。！？”’）]*+\s*+|(?<=[一-鿿])[!?]++|\n\s*+"
)
_GOES_ON = re.compile(r"[a-z]|[-*•] |\d+[.)、]")
_ABBREVIATION = _pattern(r"\W*{abbreviation}")
_LIMITATION = _pattern("{limitation}")
_RETRACTION = _pattern("{retraction}")
_OPENING = _pattern(r"\s*+(?:[-*•] |\d\d?[.)] )?(?:{interjection}[,，]\s*+)*")
_INTERJECTION = _pattern("{interjection}")
_CONDITION = _pattern("{condition}")
# Spares most sentences the two slow searches below.
_MAY_ASK = re.compile(r"[?？你您]|[Yy]ou|[ bB][uU]\b|[Aa]bout")
_QUESTION = _pattern(r"[,，;]\s*+(?={question})")
_RUN_ON_QUESTION = _pattern(" (?={run_on_question})")
_SPEAKER = _pattern("{speaker}")
_IMPLIED_SPEAKER = _pattern("{implied_speaker}")
_DOUBTFUL = _pattern("{doubtful}")
_CHINESE = re.compile("[一-鿿]")
_DEPENDENT = _pattern("{dependent}")
_WORD = re.compile(r"\w")


class Sentence(NamedTuple):
    start: int
    end: int
    words: str
    quotable: bool  # False for a question, and for what the speaker takes back

    @property
    def dependent(self) -> bool:
        """Alone, it does not say whom or what it is about."""
        words = self.words
        # Chinese leaves out the subject too freely for a rule.
        named = _SPEAKER.search(words) or _IMPLIED_SPEAKER.match(words) or _CHINESE.search(words)
        return not named or bool(_DEPENDENT.match(words))

    @property
    def doubtful(self) -> bool:
        """It has a word such as "you", "that" or "today"."""
        return bool(_DOUBTFUL.search(self.words))


def sentences(text: str) -> list[Sentence]:
    """In order, without code blocks and opening interjections. A closing question stands by itself."""
    found = []
    for start, end in _prose(text):
        for first, last in _whole_sentences(text, start, end):
            kept = not _RETRACTION.match(text[last : last + 40].lstrip())
            opening = _OPENING.match(text, first, last)
            first = opening.end() if opening else first
            for head, tail in _without_question(text, first, last):
                words = text[head:tail].rstrip()
                if _WORD.search(words):
                    quotable = kept and not words.rstrip('!！"”) ').endswith(("?", "？", ":", "："))
                    found.append(Sentence(head, head + len(words), words, quotable))
    return found


def says_nothing(text: str) -> bool:
    """It has no words but such as "ok" and "thanks"."""
    return not _WORD.search(_INTERJECTION.sub("", text))


def _prose(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for code in _CODE.finditer(text):
        yield start, code.start()
        start = code.end()
    yield start, len(text)


def _whole_sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for mark in _END.finditer(text, start, end):
        if mark.end() < end and _ends_sentence(text, start, mark):
            yield start, mark.end()
            start = mark.end()
    yield start, end


def _ends_sentence(text: str, start: int, mark: re.Match[str]) -> bool:
    before, after, stop = text[start : mark.start()], mark.end(), mark["stop"]
    if stop is None and mark[0].startswith("\n"):
        # A wrapped line, or a list, belongs to the line above it.
        wrapped = mark[0].count("\n") == 1 and _GOES_ON.match(text, after)
        if wrapped or before.rstrip().endswith((",", "，", ":", "：")):
            return False
    elif stop == ".":
        line = before.rpartition("\n")[2]
        if line.strip().isdigit() or _ABBREVIATION.fullmatch(line.rpartition(" ")[2]):
            return False
    # The words of a quotation stay with whoever said them.
    if before.count("“") > (before + mark[0]).count("”") or (before + mark[0]).count('"') % 2:
        return False
    trails_off = text[after].islower() and (
        mark[0].startswith("..") or mark[0].rstrip().endswith(tuple('"”'))
    )
    return not trails_off and not _LIMITATION.match(text, after)


def _without_question(text: str, start: int, end: int) -> list[tuple[int, int]]:
    if _MAY_ASK.search(text, start, end) and not _CONDITION.match(text, start, end):
        cuts = [_QUESTION.search(text, start, end), _RUN_ON_QUESTION.search(text, start, end)]
        if cuts[1] and not _SPEAKER.search(text, start, cuts[1].start()):
            cuts.pop()
        if cut := min(filter(None, cuts), key=lambda cut: cut.start(), default=None):
            return [(start, cut.start()), (cut.end(), end)]
    return [(start, end)]
