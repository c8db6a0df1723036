"""Reads JSON Lines, and JSON of any size, a row at a time."""

import json
import os
import re
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import ijson

from mnemolog.producers.importers.rows import ASIDES, MAX_ROW_CHARS, TOO_LONG, BadRow, Row, Stream
from mnemolog.producers.importers.text import TextFile
from mnemolog.schemas.errors import InvalidRequest

# Not orjson, which refuses a data frame's NaN and cannot say which field holds half a surrogate pair.
_DECODER = json.JSONDecoder(strict=False)
_PADDING = " \t\n\ufeff\x1a\x1e\xa0"
_TOO_DEEP = "is nested too deeply, or holds a number that is too long"
_MAX_DEPTH = 200
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_WHOLE_STRINGS = re.compile(rf'(?:[^"]++|{_STRING})*+')
_HUGE_NUMBER = r"-?\d(?:[\d.]{100}[-+\d.eE]*+|[\d.]*+[eE][-+]?\d{4,})"
_ASIDE = "|".join(map(re.escape, ASIDES))
# What people's files hold and strict JSON does not: comment lines, NaN, a trailing comma, stray marks.
# A string that is never closed matches too, or each quote in it would start a new search.
_LOOSE = re.compile(
    rf"(?P<value>{_STRING}?|NaN|-?Infinity|{_HUGE_NUMBER})"
    rf"|^[ \t]*(?:{_ASIDE}).*|,(?=\s*+[\]}}])|[\ufeff\x1a\x1e\xa0]",
    re.MULTILINE,
)
_LINE = re.compile(r".*\n|.+")
_NOT_FOR_IJSON = re.compile(r'^[^"]|[\x00-\x1f]|\\u[dD][89a-fA-F]')

Token = tuple[str, Any]


def is_json(line: str) -> bool:
    return isinstance(parse_row(0, line), Row)


def parse_row(line: int, content: str) -> Row | BadRow:
    try:
        return Row(line, _DECODER.decode(content.strip(_PADDING)))
    except json.JSONDecodeError as error:
        return BadRow(line, f"is not valid JSON: {error.msg.removesuffix(' at').lower()}")
    except (ValueError, RecursionError):
        return BadRow(line, _TOO_DEEP)


def json_lines(text: TextFile) -> Iterator[Row | BadRow]:
    """A line that is broken is reported alone."""
    for number, line in text.lines():
        if line is None:
            yield BadRow(number, TOO_LONG)
        elif (content := line.strip(_PADDING).removesuffix(",")) and not content.startswith(ASIDES):
            row = parse_row(number, content)
            if isinstance(row, BadRow):
                row = parse_row(number, _LOOSE.sub(lambda found: found["value"] or "", content))
            yield row


def json_document(text: TextFile) -> Iterator[Row | BadRow]:
    """The top-level values. A list is a `Stream`, and so is the list in an object too large to hold."""
    parser, first = _Parser(text), True
    for token in parser.tokens:
        line = parser.line
        if token[0] == "start_array":
            yield Row(line, Stream(parser.items()))
        elif token[0] == "start_map" and first:
            fields, large = parser.fields()
            if parser.fault:
                break
            if not large:
                yield Row(line, fields)
            elif len(large) > 1 or fields[large[0]] != []:
                yield BadRow(line, TOO_LONG)
            elif not text.can_be_read_again:
                raise InvalidRequest("an object this large cannot be read from a pipe: save it to a file")
            else:
                # A second pass, since the fields that apply to the list's rows may come after it.
                more = next(parser.tokens, None)
                yield Row(line, fields | {large[0]: Stream(_Parser(text).items_under(large[0]))})
                if more:
                    yield BadRow(parser.line, "follows a very large object: put it in a file of its own")
                break
        elif row := parser.row(token):
            yield row
        first = False
    if parser.fault:
        yield parser.fault


class _Parser:
    """ijson's tokens, with the line that each is on. They end early at a `fault`."""

    def __init__(self, text: TextFile) -> None:
        self.line = 1
        self.fault: BadRow | None = None
        self._size = 0  # of the values read so far, roughly in characters
        self._size_before = 0  # likewise, without the last token
        # A value that ijson would refuse or alter is set aside, and this string stands in its place.
        self._stand_in, self._cut = os.urandom(16).hex(), os.urandom(16).hex()
        self._set_aside: deque[str] = deque()
        self.tokens = self._tokens(text)

    def items(self) -> Iterator[Row | BadRow]:
        """Those of the list that has just begun."""
        for token in self.tokens:
            if token[0] == "end_array":
                return
            if row := self.row(token):
                yield row

    def items_under(self, name: str) -> Iterator[Row | BadRow]:
        """Those of one field of the first object."""
        depth = 0
        for kind, value in self.tokens:
            depth += _DEPTH_CHANGE.get(kind, 0)
            if depth == 1 and (kind, value) == ("map_key", name):
                next(self.tokens)
                yield from self.items()
                return

    def fields(self) -> tuple[dict[str, Any], list[str]]:
        """Those of the object that has just begun, and the names of those too large to hold."""
        fields: dict[str, Any] = {}
        large: list[str] = []
        held = 0
        for kind, name in self.tokens:
            if kind == "end_map" or len(large) > 1 or (token := next(self.tokens, None)) is None:
                break
            start = self._size - len(name)
            if isinstance(row := self.row(token, MAX_ROW_CHARS - held), Row):
                fields[name], held = row.value, held + self._size - start
            else:
                fields[name] = [] if token[0] == "start_array" else None
                large.append(name)
        if len(large) > 1:
            self.fault = self.fault or BadRow(self.line, TOO_LONG)
        return fields, large

    def row(self, token: Token | None, room: int | None = None) -> Row | BadRow | None:
        """The value that starts with this token. None if a fault cuts it short."""
        line, end, depth = self.line, self._size_before + (MAX_ROW_CHARS if room is None else room), 0
        builder, cause = ijson.ObjectBuilder(), None
        while token:
            depth += _DEPTH_CHANGE.get(token[0], 0)
            cause = cause or (TOO_LONG if self._size > end else _TOO_DEEP if depth > _MAX_DEPTH else None)
            if cause is None:
                builder.event(*token)
            if depth == 0:
                return BadRow(line, cause) if cause else Row(line, builder.value)
            token = next(self.tokens, None)
        return None

    def _tokens(self, text: TextFile) -> Iterator[Token]:
        found = ijson.sendable_list()
        parser = ijson.basic_parse_coro(found, multiple_values=True)
        cause, began = "is not valid JSON, so the reading stopped", False
        try:
            for piece in self._pieces(text):
                for content in _LINE.findall(_LOOSE.sub(self._strict, piece)):
                    began = began or not content.isspace()
                    try:
                        parser.send(content.encode())
                    finally:
                        tokens, found[:] = found[:], []
                        yield from map(self._restored, tokens)
                    self.line += content.endswith("\n")
            if began:
                cause = "the file ends before its JSON does"
                parser.close()
                yield from map(self._restored, found)
        except InvalidRequest:
            raise
        except (ijson.JSONError, ValueError):
            self.fault = BadRow(self.line, cause)

    def _pieces(self, text: TextFile) -> Iterator[str]:
        """They end between tokens, and never just after a comma."""
        rest = ""
        for piece in text.pieces():
            rest += piece
            end = rest.rfind("\n") + 1
            if len(rest) - end >= len(piece) > 0 and not rest[end:].lstrip().startswith(ASIDES):
                end = _WHOLE_STRINGS.match(rest, end).end()  # type: ignore[union-attr]
                end = len(rest[:end].rstrip("NaInfity0123456789.eE+-/`"))
            whole = rest[:end].rstrip(", \t\n")
            yield whole
            rest = rest[len(whole) :]
            if len(rest) > MAX_ROW_CHARS or self._cut in rest:
                # Most of a very long string is dropped, and its row is then too long.
                before, quote, string = rest.partition('"')
                escaped = (len(string) - len(string.rstrip("\\"))) % 2
                if not quote or len(before) > MAX_ROW_CHARS:
                    raise ValueError
                rest = f'{before}"{self._cut}' + "\\" * escaped
        yield rest

    def _strict(self, found: re.Match[str]) -> str:
        if not found["value"] or not _NOT_FOR_IJSON.search(found["value"]):
            return found["value"] or ""
        self._set_aside.append(found["value"])
        return f'"{self._stand_in}"'

    def _restored(self, token: Token) -> Token:
        kind, value = token
        self._size_before = self._size
        if value == self._stand_in:
            value = _DECODER.decode(self._set_aside.popleft())
        if isinstance(value, str):
            self._size += MAX_ROW_CHARS if value.startswith(self._cut) else len(value)
        self._size += 2
        return kind, float(value) if isinstance(value, Decimal) else value
