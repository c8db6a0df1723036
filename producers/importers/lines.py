"""Splits text into numbered lines of bounded length."""

from collections.abc import Iterator

from mnemolog.producers.importers.decoding import Text
from mnemolog.producers.importers.rows import MAX_ROW_CHARS


def numbered_lines(text: Text) -> Iterator[tuple[int, str | None]]:
    """Each without its line end. One that is too long is None."""
    number, rest, too_long = 0, "", False
    while piece := text.read():
        *whole, rest = (rest + piece).split("\n")
        for line in whole:
            number += 1
            yield number, None if too_long or len(line) > MAX_ROW_CHARS else line
            too_long = False
        if len(rest) > MAX_ROW_CHARS:
            rest, too_long = "", True
    if rest or too_long:
        yield number + 1, None if too_long else rest
