"""A file as text, in pieces and in lines of bounded length."""

import codecs
import io
import json
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from mnemolog.producers.importers.rows import MAX_ROW_CHARS
from mnemolog.schemas.errors import InvalidRequest

PIECE_BYTES = 256 * 1024

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Office document: save the sheet as CSV",
    b"\x1f\x8b": "compressed: unpack it first",
    b"%PDF-": "a PDF",
}


class TextFile:
    """UTF-8, UTF-16 or the encoding that is named, with every kind of line end as `\\n`."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        if isinstance(file, io.TextIOBase):
            raise InvalidRequest('the file is open as text: give its path, or open it with "rb"')
        self._file = file
        self._first = file.read(PIECE_BYTES)
        self._rest_at = file.tell() if file.seekable() else None
        for mark, what in _NOT_TEXT.items():
            if self._first.startswith(mark):
                raise InvalidRequest(f"the file is not text, but {what}")
        self.encoding = encoding or json.detect_encoding(self._first)
        self.bytes_read = 0
        self.head = next(self.pieces(), "")
        # A file in another encoding is refused before any of its rows is sent.
        for _ in self.pieces() if self.can_be_read_again else ():
            pass

    @property
    def can_be_read_again(self) -> bool:
        """A pipe cannot."""
        return self._rest_at is not None

    def pieces(self) -> Iterator[str]:
        """From the start of the file."""
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        try:
            for place, piece in enumerate(codecs.iterdecode(self._bytes(), self.encoding)):
                yield newlines.decode(piece if place else piece.lstrip("\ufeff"))
        except UnicodeError:
            raise InvalidRequest(
                f"the file is not {self.encoding}: name its encoding with --encoding, such as gb18030 "
                "(Chinese Windows) or cp1252 (Western Windows), or save it as UTF-8"
            ) from None
        except (LookupError, TypeError, ValueError):
            raise InvalidRequest("encoding: must name this file's, such as gb18030, cp1252 or big5") from None

    def lines(self) -> Iterator[tuple[int, str | None]]:
        """Each with its number, and without its line end. One that is too long is None."""
        number, rest, too_long = 0, "", False
        for piece in self.pieces():
            *whole, rest = (rest + piece).split("\n")
            for line in whole:
                number += 1
                yield number, None if too_long or len(line) > MAX_ROW_CHARS else line
                too_long = False
            if len(rest) > MAX_ROW_CHARS:
                rest, too_long = "", True
        if rest or too_long:
            yield number + 1, None if too_long else rest

    def _bytes(self) -> Iterator[bytes]:
        if self._rest_at is not None:
            self._file.seek(self._rest_at)
        self.bytes_read = 0
        for raw in chain([self._first], iter(lambda: self._file.read(PIECE_BYTES), b"")):
            self.bytes_read += len(raw)
            yield raw
