"""What a query's wording asks for."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from mnemolog.language.terms import exact_ids, terms
from mnemolog.language.time_phrases import find_period
from mnemolog.recall import cue_words
from mnemolog.schemas.record import Period

# A longer query is a piece of dialogue, in which "before" or "yesterday" is not what is being asked.
MAX_QUESTION_CHARS = 500
# An embedder reads about this much, in UTF-8. A longer query is a document, with a question somewhere.
PASSAGE_BYTES = 2_000
MAX_PASSAGES = 4
MAX_KEYS = 32
MINOR_TERM = 0.2  # the weight of a term that only frames the question, or stands outside it

_KEY_LIKE = re.compile(r"[^\s\"'`,;?!()，。？]*[/_.:][^\s\"'`,;?!()，。？]*\w")
_SENTENCE_GAP = re.compile(r"(?<=[.!?])\s+|(?<=[。！？\n])")
_FRAMING = frozenset(terms(cue_words.FRAMING))
_SHOWN = ("ids", "period", "just_now", "past", "asks_when", "lists")

Voice = Literal["user", "assistant", "both"]


@dataclass(frozen=True, slots=True)
class Cues:
    text: str
    question: str  # of a document, the sentences that ask; otherwise the text
    terms: dict[str, float]  # in order, each with its weight
    ids: frozenset[str]  # those of the terms that are whole ids
    keys: tuple[str, ...]  # what may be the key of a memory
    is_short: bool  # one question or remark, and no dialogue or document
    period: Period | None
    asks_about_period: bool  # what happened in it
    year_is_open: bool
    just_now: bool
    past: bool
    earliest: bool
    asks_when: bool
    lists: bool
    voice: Voice | None  # whose words it asks for
    topics: tuple[str, ...]

    def names(self) -> list[str]:
        """For the trace."""
        found = [name for name in _SHOWN if getattr(self, name)]
        return found + ([f"words of {self.voice}"] if self.voice else [])

    def passages(self) -> dict[str, float]:
        """The texts to embed, each with its weight. A document is read in pieces, spread over its length."""
        if len(encoded := self.text.encode()) <= PASSAGE_BYTES:
            return {self.text: 1.0}
        count = min(-(-len(encoded) // PASSAGE_BYTES), MAX_PASSAGES)
        starts = (at * (len(encoded) - PASSAGE_BYTES) // (count - 1) for at in range(count))
        found = {encoded[at : at + PASSAGE_BYTES].decode(errors="ignore"): 1 / count for at in starts}
        return found if self.question == self.text else found | {self.question: 2.0}


def read_cues(query: str, now: datetime) -> Cues:
    """`now` is in the caller's zone."""
    question = text = query.strip()
    weights = {term: MINOR_TERM if term in _FRAMING else 1.0 for term in terms(text)}
    if len(text.encode()) > PASSAGE_BYTES and (asking := _questions_in(text)):
        question, asked = asking, set(terms(asking))
        weights = {term: weight if term in asked else MINOR_TERM for term, weight in weights.items()}
    is_short = len(question) <= MAX_QUESTION_CHARS and question.count("\n") < 2
    wording = question.lower().replace("’", "'") if is_short else ""

    def has(pattern: re.Pattern[str]) -> bool:
        return pattern.search(wording) is not None

    just_now = has(cue_words.JUST_NOW) and question == text
    period = find_period(wording, now) if wording and not just_now else None
    has_passed = period is not None and (
        period.end <= now or (period.start <= now and has(cue_words.PAST_TENSE))
    )
    keys = [key for word in text.split() if len(word) < 600 for key in _KEY_LIKE.findall(word)]
    return Cues(
        text=text,
        question=question,
        terms=weights,
        ids=frozenset(exact_ids(text)),
        keys=(text, *keys[:MAX_KEYS]),
        is_short=is_short and question == text,
        period=period,
        asks_about_period=has_passed and has(cue_words.QUESTION),
        year_is_open=period is not None and has(cue_words.MONTH) and not has(cue_words.FIXED_YEAR),
        just_now=just_now,
        past=not just_now and has(cue_words.PAST) and not has(cue_words.PRESENT),
        earliest=has(cue_words.EARLIEST),
        asks_when=has(cue_words.ASKS_WHEN),
        lists=has(cue_words.LISTS),
        voice=_voice(wording),
        topics=tuple(topic for topic, pattern in cue_words.TOPICS.items() if has(pattern)),
    )


def _questions_in(text: str) -> str:
    asking = [one.strip() for one in _SENTENCE_GAP.split(text) if one.rstrip().endswith(("?", "？"))]
    return " ".join(asking)[-PASSAGE_BYTES // 2 :]


def _voice(wording: str) -> Voice | None:
    """In "what did you say when I asked", the first one named is meant."""
    patterns: dict[Voice, re.Pattern[str]] = {
        "assistant": cue_words.ASSISTANTS_WORDS,
        "user": cue_words.USERS_WORDS,
    }
    named = {
        voice: found.start() for voice, pattern in patterns.items() if (found := pattern.search(wording))
    }
    if named:
        return min(named, key=named.__getitem__)
    return "both" if cue_words.BOTH_SIDES.search(wording) else None
