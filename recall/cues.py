"""What a query's wording asks for."""

import re
from dataclasses import dataclass
from datetime import datetime

from mnemolog.language.terms import exact_ids, terms
from mnemolog.language.time_phrases import find_period
from mnemolog.recall import cue_words
from mnemolog.schemas.record import Period

MAX_QUERY_CHARS = 4_000
# A longer query is a piece of dialogue, in which "before" or "yesterday" is not what is being asked.
MAX_QUESTION_CHARS = 300
MAX_KEYS = 32
_KEY_LIKE = re.compile(r"[^\s\"'`,;?!()，。？]*[/_.:][^\s\"'`,;?!()，。？]*\w")


@dataclass(frozen=True, slots=True)
class Cues:
    text: str
    terms: tuple[str, ...]  # each once, in order
    ids: frozenset[str]  # those of the terms that are whole ids
    keys: tuple[str, ...]  # what may be the key of a memory
    period: Period | None
    just_now: bool
    past: bool
    earliest: bool
    asks_when: bool

    @property
    def wants_latest(self) -> bool:
        return not (self.past or self.earliest or self.period)

    def names(self) -> list[str]:
        """For the trace."""
        return [name for name in ("ids", "period", "just_now", "past", "asks_when") if getattr(self, name)]


def read_cues(query: str, now: datetime) -> Cues:
    """`now` is in the caller's zone. Of a very long query, both ends are read."""
    text = query.strip()
    if len(text) > MAX_QUERY_CHARS:
        text = f"{text[: MAX_QUERY_CHARS // 2]} {text[-MAX_QUERY_CHARS // 2 :]}"
    question = text.lower() if len(text) <= MAX_QUESTION_CHARS and text.count("\n") < 2 else ""
    just_now = bool(cue_words.JUST_NOW.search(question))
    return Cues(
        text=text,
        terms=tuple(dict.fromkeys(terms(text))),
        ids=frozenset(exact_ids(text)),
        keys=(text, *[word for word in text.split() if len(word) < 600 for word in _KEY_LIKE.findall(word)])[
            :MAX_KEYS
        ],
        period=find_period(question, now) if question and not just_now else None,
        just_now=just_now,
        past=not just_now
        and bool(cue_words.PAST.search(question))
        and not cue_words.PRESENT.search(question),
        earliest=bool(cue_words.EARLIEST.search(question)),
        asks_when=bool(cue_words.ASKS_WHEN.search(question)),
    )
