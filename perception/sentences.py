"""Sentences, their language, and the parts into which a long text is cut."""

import re

from mnemolog.perception.lexicon import plain_letters
from mnemolog.perception.perceived import Language

SENTENCE_END = re.compile(
    r"[.!?。！？\n](?:(?<=[。！？\n!?])|(?<!\b[DMS][rst]\.)(?<!\bMrs\.)(?<!\.[a-zA-Z]\.)(?=[\s.\"”)]|$))"
    r"[.!?。！？\"”)]*\s*"
)
_HAN = re.compile("[\u3400-\u9fff]")
_LATIN_WORD = re.compile(r"[A-Za-z][!-~]*")
# In UTF-8: about 300 tokens of English, or 400 Chinese characters.
PART_BYTES = 1_200


def plain(text: str) -> str:
    """Of the same length as `text`, so a place in one is that place in the other."""
    return text if text.isascii() else text.translate(plain_letters())


def language_of(text: str) -> Language:
    if text.isascii():
        return "en"
    han = len(_HAN.findall(text))
    return "zh" if han and han >= len(_LATIN_WORD.findall(text)) else "en"


def sentences(text: str) -> list[tuple[int, int]]:
    """They cover the text, and each holds the marks and spaces that end it."""
    ends = [found.end() for found in SENTENCE_END.finditer(text)]
    if not ends or ends[-1] < len(text):
        ends.append(len(text))
    return list(zip([0, *ends], ends, strict=False))


def split(text: str) -> list[str]:
    """Parts that an embedder reads whole. Joined again, they are the text.

    Cuts after a sentence; failing that after a comma or a space, and failing that anywhere.
    """
    if len(text) <= (PART_BYTES if text.isascii() else PART_BYTES // 4):
        return [text] if text else []
    parts = []
    start = 0
    while start < len(text):
        window = text[start : start + PART_BYTES].encode()[:PART_BYTES].decode(errors="ignore")
        if start + len(window) < len(text):
            window = window[: _cut(window)]
        start += len(window)
        parts.append(window)
    return parts


def _cut(window: str) -> int:
    least = len(window) // 4
    # The window's last character is left out: a full stop there may be a decimal point.
    ends = [found.end() for found in SENTENCE_END.finditer(window, least) if found.start() < len(window) - 1]
    if ends:
        return ends[-1]
    for marks in (("，", "；", ", ", "; "), (" ", "、")):
        if (at := max(window.rfind(mark, least) for mark in marks)) >= 0:
            return at + 1
    return len(window)
