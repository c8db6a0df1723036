"""Finds the stretches of a turn that are not the speaker's own words: quoted, pasted or reported text.

Nothing in them becomes a fact of the speaker's. Where in doubt, a stretch counts as someone else's.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from mnemolog.language.scanner import Scanner
from mnemolog.perception.lexicon.sources import as_gate, expand, load
from mnemolog.perception.sentences import SENTENCE_END, plain

Span = tuple[int, int]

_LEAD_CHARS = 160
_TITLE_WORDS = 6
_MOST_COLONS = 200  # a text with more is a log or a table
_CODE = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>.*?$", re.DOTALL | re.MULTILINE)
_MARKS = re.compile(
    r"""(?<!\d)"[^"]*(?:"|\Z)|“[^”]*(?:”|\Z)|「[^」]*」?|『[^』]*』?|«[^»]{0,2000}»|`[^`\n]+`"""
    r"""|(?<![^\s:(])'(?=\w)(?:[^'\n]|'(?=\w)){3,400}'(?!\w)"""
)
_OPENS = re.compile(r"""["“「『«`'](?<![^\s:(]')""")
_COLON = re.compile(r"：\s*|(?<=[^\s]):(?:\s+|(?=[^\x00-\x7f])|(?=I\b|My\b))")
_LINE_END = re.compile(r"[^\S\n]*\n")


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(expand("{" + name + "}", load("quotations")), re.IGNORECASE | re.ASCII)


@cache
def _gate(name: str) -> Scanner:
    return Scanner([as_gate(expand("{" + name + "}", load("quotations")))])


def compile_signs() -> None:
    """Otherwise each is compiled when a text first needs it."""
    for name in load("quotations"):
        _pattern(name)
    foreign_spans("A text. Its end")


def _may_hold(text: str, name: str) -> bool:
    """One pass, which spares most texts the pattern's try at each place. To RE2, a VT is no space."""
    return bool(_gate(name).scan(text.encode().lower().replace(b"\v", b"\f")))


def code_spans(text: str) -> list[Span]:
    """Fenced code, and lines that are quoted with `>`."""
    return [found.span() for found in _CODE.finditer(text)] if "```" in text or ">" in text else []


def foreign_spans(text: str) -> list[Span]:
    """In order, and apart from each other."""
    text = plain(text)
    marked = code_spans(text)
    text = _blanked(text, marked)
    marks = _MARKS.finditer(text) if _OPENS.search(text) else ()
    quotes = [found.span() for found in marks if not _is_title(found[0])]
    text = _blanked(text, quotes)
    spans = [*marked, *quotes, *_reported(text)]
    if (start := _start_of_pasted(text)) is not None:
        spans.append((start, len(text)))
    last = _sentence_start(text, len(text.rstrip(" \n.!?。！？")))
    ending = text[last:]
    if (
        last
        and _may_hold(ending, "before_was_foreign")
        and not _COLON.search(ending)
        and "\0" not in ending
        and _pattern("before_was_foreign").search(ending)
    ):
        spans.append((0, last))
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def overlaps(spans: Sequence[Span], start: int, end: int) -> bool:
    return any(first < end and start < last for first, last in spans)


def _is_title(quoted: str) -> bool:
    """A few words in quotation marks name something, as in: I love "The Hobbit"."""
    short = len(quoted.split()) <= _TITLE_WORDS and len(quoted.encode()) <= 10 * _TITLE_WORDS
    return short and quoted[-1] in "\"”」』»'`" and not _pattern("first_person").search(quoted)


def _blanked(text: str, spans: Sequence[Span]) -> str:
    """With NUL in place of each character of these spans, so that no sign is found within them."""
    if not spans:
        return text
    kept: list[str] = []
    at = 0
    for start, end in spans:
        kept += (text[at:start], "\0" * (end - start))
        at = end
    return "".join([*kept, text[at:]])


def _reported(text: str) -> Iterator[Span]:
    if not _may_hold(text, "reported"):
        return
    end = 0
    while found := _pattern("reported").search(text, end):
        end = _sentence_end(text, found.end())
        yield found.end(), end


def _start_of_pasted(text: str) -> int | None:
    """Where a text begins that has no marks around it. Nothing tells where such a text ends."""
    leads = _pattern("rest_is_foreign").finditer(text) if _may_hold(text, "rest_is_foreign") else ()
    starts = [
        found.end() for found in leads if "\0" not in text[found.end() : found.end() + _LEAD_CHARS // 2]
    ]
    colons = _COLON.finditer(text, 0, min(starts, default=len(text))) if ":" in text or "：" in text else ()
    for count, colon in enumerate(colons):
        if count == _MOST_COLONS or _introduces(text, *colon.span()):
            return colon.end()
    return min(starts, default=None)


def _introduces(text: str, colon: int, after: int) -> bool:
    lead = text[_sentence_start(text, colon) : colon]
    following = text[after : after + _LEAD_CHARS]
    if following.startswith("\0") or _pattern("own_note").fullmatch(lead):
        return False
    following = following[: _sentence_end(following, 0)]
    is_value = following.isascii() and len(following.split()) < 3 and not _LINE_END.match(text, colon + 1)
    if _pattern("introduces").search(lead) and not is_value:
        return True
    # Any other label may be a name, as in a transcript: "Dana: I live in Tucson".
    return not _pattern("own_lead").search(lead) and _pattern("speaks").search(following) is not None


def _sentence_start(text: str, at: int) -> int:
    least = max(at - _LEAD_CHARS, 0)
    return max((found.end() for found in SENTENCE_END.finditer(text, least, at)), default=least)


def _sentence_end(text: str, at: int) -> int:
    found = SENTENCE_END.search(text, at)
    return found.end() if found else len(text)
