"""Cuts a row whose text is too long for one event into several events."""

from typing import Any

from mnemolog.schemas.fields import MAX_TEXT_CHARS

# A text of the greatest length fits an event if no character takes more than this.
_MOST_BYTES = 3 * MAX_TEXT_CHARS
_PIECE_CHARS = MAX_TEXT_CHARS // 2


def in_pieces(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Their texts, joined, are the row's. A key's text is one value, and stays whole."""
    text = fields.get("text")
    if not isinstance(text, str) or "key" in fields:
        return [fields]
    if len(text) <= MAX_TEXT_CHARS and len(text.encode(errors="replace")) <= _MOST_BYTES:
        return [fields]
    pieces, start = list[dict[str, Any]](), 0
    while start < len(text):
        end = _end_of_piece(text, start)
        piece, start = text[start:end], end
        if not piece.isspace():
            named = {"id": f"{fields['id']}#{len(pieces) + 1}"} if pieces and "id" in fields else {}
            pieces.append(fields | named | {"text": piece})
    return pieces or [fields]


def _end_of_piece(text: str, start: int) -> int:
    """After a paragraph; failing that after a line, a sentence or a word, and failing that anywhere."""
    end = start + _PIECE_CHARS
    for mark in ("\n\n", "\n", "。", ". ", " ") if end < len(text) else ():
        if (at := text.rfind(mark, start + _PIECE_CHARS // 2, end)) >= 0:
            return at + len(mark)
    return end
