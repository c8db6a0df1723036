"""Finds the period that a text speaks of: "yesterday", "in May 2023", "上周三"."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time
from itertools import islice

from mnemolog.language.time_phrases import chinese, english
from mnemolog.language.time_phrases.english import Resolver
from mnemolog.language.time_phrases.spans import Span
from mnemolog.schemas.record import Period

# A phrase that names no real day ("31 February") gives way to the next, this many times.
MAX_TRIES = 4

_Phrase = tuple[re.Pattern[str], Resolver]
_ENGLISH = [(re.compile(pattern), resolve) for _, pattern, resolve in english.PHRASES]
_CHINESE = [(re.compile(pattern), resolve) for pattern, resolve in chinese.PHRASES]
_BY_WORD: defaultdict[bytes, list[int]] = defaultdict(list)
for _place, (_words, _source, _resolve) in enumerate(english.PHRASES):
    for _word in _words:
        _BY_WORD[_word.encode()].append(_place)
_SIGNS = frozenset(_BY_WORD)
# Letters stay, every digit becomes 0, and all else parts words.
_WORDS = bytes(b if 97 <= b <= 122 else 48 if 48 <= b <= 57 else 32 for b in range(256))


def find_period(text: str, now: datetime) -> Period | None:
    """The most exact period named in `text`. `now` is aware, and in the zone whose days are meant."""
    today = now.date()
    span = None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("’", "'")
        if chinese.SIGNS.search(text):
            span = _first(_CHINESE, text, today)
    if span is None:
        text = text.lower()
        plain = text.encode("ascii", "replace")
        words = plain.translate(_WORDS)
        signs = _SIGNS.intersection(words.split()) | ({b"0"} if b"0000" in words else set())
        if not signs:
            return None
        places = sorted({place for sign in signs for place in _BY_WORD[sign]})
        span = _first((_ENGLISH[place] for place in places), plain.decode(), today)
    if span is None or not 1000 <= span[0].year <= 9000:
        return None
    return Period(*(datetime.combine(edge, time(), now.tzinfo) for edge in span))


def _first(phrases: Iterable[_Phrase], text: str, today: date) -> Span | None:
    for pattern, resolve in phrases:
        for found in islice(pattern.finditer(text), MAX_TRIES):
            try:
                return resolve(found, today)
            except (ValueError, OverflowError):
                continue
    return None
