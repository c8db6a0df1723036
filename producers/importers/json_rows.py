"""Reads JSON Lines, and JSON of any size, a row at a time. A row that is broken is passed over alone."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mnemolog.producers.importers.decoding import Text
from mnemolog.producers.importers.lines import numbered_lines
from mnemolog.producers.importers.names import LISTS, folded
from mnemolog.producers.importers.rows import ASIDES, FENCE, MAX_ROW_CHARS, TOO_LONG, BadRow, Row
from mnemolog.schemas.errors import InvalidRequest

# Not orjson, which can neither stop at the end of a value nor say which field holds half a surrogate pair.
_DECODER = json.JSONDecoder(strict=False)
_PADDING = " \t\n\ufeff\x1a\x1e\xa0"
_GAP = re.compile(f"[{_PADDING},:]*")
_STRUCTURE = re.compile(r'["\[\]{},]')
_STRING_END = re.compile(r'["\\\n]')
_CUT_OFF = "the file ends before its JSON does"
_MAX_FIELDS = 1_000


@dataclass(frozen=True, slots=True)
class Stream:
    """Stands for a list whose items are still to be read."""

    rows: Iterator[Row | BadRow]


def is_json(line: str) -> bool:
    return isinstance(_parse(0, line.strip(_PADDING)), Row)


def json_lines(text: Text) -> Iterator[Row | BadRow]:
    for number, line in numbered_lines(text):
        if line is None:
            yield BadRow(number, TOO_LONG)
        elif (content := line.strip(_PADDING).removesuffix(",")) and not content.startswith(ASIDES):
            yield _parse(number, content)


def json_document(text: Text) -> Iterator[Row | BadRow]:
    """The top-level values. A list is a `Stream`, and so is the list in an object too large to hold."""
    scanner, first = _Scanner(text), True
    while ahead := scanner.skip_asides():
        line = scanner.line
        if ahead == "[":
            yield Row(line, Stream(scanner.items()))
        elif ahead == "{" and first:
            row = scanner.value()
            if isinstance(row, BadRow) and text.rewind():
                # Two passes, since the fields that apply to the list's rows may come after it.
                fields = _fields_beside_list(_Scanner(text))
                text.rewind()
                scanner = _Scanner(text)
                yield from _with_list(scanner, line, fields)
            elif isinstance(row, BadRow) and row.cause == TOO_LONG:
                raise InvalidRequest("an object this large cannot be read from a pipe: save it to a file")
            else:
                yield row
        else:
            yield scanner.value()
        first = False


def _fields_beside_list(scanner: "_Scanner") -> dict[str, Any] | None:
    """None if the object has no list of rows, or if one of the other fields is broken."""
    fields: dict[str, Any] = {}
    has_list = False
    for name in scanner.names():
        if name is not None and folded(name) in LISTS and scanner.peek() == "[":
            has_list = True
            for _ in scanner.items():
                pass
        elif name is None or isinstance(row := scanner.value(), BadRow) or len(fields) == _MAX_FIELDS:
            return None
        else:
            fields[name] = row.value
    return fields if has_list else None


def _with_list(scanner: "_Scanner", line: int, fields: dict[str, Any] | None) -> Iterator[Row | BadRow]:
    if fields is None:
        scanner.skip_asides()
        yield scanner.value()
        return
    for name in scanner.names():
        if name is not None and folded(name) in LISTS and scanner.peek() == "[":
            yield Row(line, fields | {name: Stream(scanner.items())})
        else:
            scanner.value()
    if scanner.cut_off == 1:
        yield BadRow(scanner.line, _CUT_OFF)


def _parse(line: int, content: str) -> Row | BadRow:
    try:
        return Row(line, _DECODER.decode(content))
    except json.JSONDecodeError as error:
        return BadRow(line + error.lineno - 1, f"is not valid JSON: {error.msg.removesuffix(' at').lower()}")
    except (ValueError, RecursionError):
        return BadRow(line, "is nested too deeply, or holds a number that is too long")


class _Scanner:
    def __init__(self, text: Text) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self.line = 1
        self.cut_off = 0  # how many lists and objects were open at the end of the file

    def peek(self) -> str:
        """The first character of what comes next, past any separators. Empty at the end."""
        while True:
            gap = _GAP.match(self._buffer, self._at)
            self._advance(gap.end() if gap else self._at)
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def skip_asides(self) -> str:
        """As `peek`, and also past the lines of comment that may stand between top-level values."""
        while ahead := self.peek():
            if len(self._buffer) - self._at < len(FENCE) and self._fill():
                continue
            if not self._buffer.startswith(ASIDES, self._at):
                break
            while (end := self._buffer.find("\n", self._at)) < 0:
                self._advance(len(self._buffer))
                if not self._fill():
                    return ""
            self._advance(end)
        return ahead

    def items(self) -> Iterator[Row | BadRow]:
        self._advance(self._at + 1)
        while (ahead := self.peek()) not in ("]", ""):
            yield self.value()
        if ahead:
            self._advance(self._at + 1)
        else:
            self.cut_off += 1
            yield BadRow(self.line, _CUT_OFF)

    def names(self) -> Iterator[str | None]:
        """An object's names, None for a broken one. The caller reads each value."""
        self.skip_asides()
        self._advance(self._at + 1)
        while (ahead := self.peek()) not in ("}", ""):
            name = self.value()
            self.peek()
            yield name.value if isinstance(name, Row) and isinstance(name.value, str) else None
        if ahead:
            self._advance(self._at + 1)
        else:
            self.cut_off += 1

    def value(self) -> Row | BadRow:
        line = self.line
        if len(self._buffer) - self._at < 4096:
            self._fill()
        try:
            value, end = _DECODER.raw_decode(self._buffer, self._at)
        except (ValueError, RecursionError):
            content = self._extent()
            return BadRow(line, TOO_LONG) if content is None else _parse(line, content)
        self._advance(end)
        return Row(line, value)

    def _extent(self) -> str | None:
        """Pass over one value by its brackets alone: it is broken, or goes on beyond the buffer."""
        depth, quoted, too_long, offset = 0, False, False, 0
        while True:
            found = (_STRING_END if quoted else _STRUCTURE).search(self._buffer, self._at + offset)
            if found is None:
                offset = max(offset, len(self._buffer) - self._at)
                if offset > MAX_ROW_CHARS:
                    offset -= len(self._buffer) - self._at
                    self._advance(len(self._buffer))
                    too_long = True
                if not self._fill():
                    offset = len(self._buffer) - self._at
                    break
                continue
            mark, offset = found.group(), found.end() - self._at
            if mark == "\\":
                offset += 1
            elif mark in '"\n':
                # No string of valid JSON spans lines, so a lost quote spoils only its own.
                quoted = not quoted
                if depth == 0 and not quoted:
                    break
            elif mark in "[{":
                depth += 1
            elif depth == 0:
                offset = offset - 1 if too_long else max(offset - 1, 1)
                break
            elif mark != "," and (depth := depth - 1) == 0:
                break
        content = None if too_long else self._buffer[self._at : self._at + offset]
        self._advance(self._at + offset)
        return content

    def _advance(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        if piece := self._text.read():
            self._buffer, self._at = self._buffer[self._at :] + piece, 0
        return bool(piece)
