"""Cuts a long text into parts that an embedder reads whole. Joined again, the parts are the text."""

from mnemolog.perception.rules.passage import SENTENCE_END

# In UTF-8: about 300 tokens of English, or 400 Chinese characters.
PART_BYTES = 1_200


def split(text: str) -> list[str]:
    """Cuts after a sentence; failing that after a comma or a space, and failing that anywhere."""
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
