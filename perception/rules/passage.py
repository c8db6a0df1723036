"""A stretch of text as the patterns see it: its language, its clauses, and which of them assert something."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from mnemolog.perception.lexicon import SCANNED, lexicon
from mnemolog.perception.quotations import Span, overlaps
from mnemolog.perception.sentences import language_of, plain, sentences


class Clause(NamedTuple):
    start: int
    end: int
    sentence_start: int
    sentence_end: int


class Passage:
    __slots__ = ("_breaks", "_lowered", "_sentences", "cues", "foreign", "lexicon", "scan", "text")

    def __init__(self, text: str, foreign: Sequence[Span] = ()) -> None:
        self.foreign = foreign  # the stretches that are not in the speaker's own words
        self.text = plain(text)
        self.lexicon = lexicon(language_of(text))
        self._lowered = self.text.lower().encode()
        self.scan = self.lexicon.scan(self._lowered)
        self.cues = self.scan.cues
        self._sentences: list[tuple[int, int]] = []
        self._breaks: dict[int, list[re.Match[str]]] = {}  # between clauses, by where their sentence starts

    def shows(self, cue: str) -> bool:
        """For the cues that are `SELDOM` asked for. The others are in `cues`."""
        return bool(self.lexicon.seldom[cue].scan(self._lowered))

    def sentences(self) -> list[tuple[int, int]]:
        if not self._sentences:
            self._sentences = sentences(self.text)
        return self._sentences

    def clause_at(self, at: int) -> Clause:
        spans = self.sentences()
        first, last = spans[bisect_right(spans, (at, len(self.text) + 1)) - 1]
        if first not in self._breaks:
            self._breaks[first] = list(self.lexicon["clause_break"].finditer(self.text, first, last))
        start, end = first, last
        for found in self._breaks[first]:
            if found.start() >= at:
                end = found.start()
                break
            start = min(found.end(), at)
        return Clause(start, end, first, last)

    def has(self, pattern: str, start: int, end: int) -> bool:
        """As if the text began at `start`."""
        if pattern in SCANNED and f"has {pattern}" not in self.cues:
            return False
        return self.lexicon[pattern].search(self.text[start:end]) is not None

    def is_own(self, at: int) -> bool:
        return not overlaps(self.foreign, at, at + 1)

    def asks(self, clause: Clause) -> bool:
        marked = clause.end == clause.sentence_end and self.text[: clause.end].rstrip()[-1:] in "?？"
        return marked or self.has("asks", clause.start, clause.end)

    def asserts(self, clause: Clause, at: int) -> bool:
        """False within a question, a wish, a condition, a quotation or hearsay."""
        if not self.is_own(at):
            return False
        if self.has("unreal", clause.sentence_start, at):
            return False
        if self.has("tag_question", at, clause.sentence_end):
            return False
        if self.lexicon["jest"].match(self.text, clause.sentence_end):
            return False
        return not self.asks(clause) or self.has("tells", clause.start, clause.end)

    def announces_change(self, clause: Clause) -> bool:
        return self.has("change", clause.sentence_start, clause.end)
