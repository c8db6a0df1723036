"""From a file to events: picks the format, walks lists and conversations, and gives each event its id."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, Unpack

from pydantic import Field

from mnemolog.producers.arguments import parse_event
from mnemolog.producers.http.calls.exports import is_export
from mnemolog.producers.importers.csv_rows import csv_rows
from mnemolog.producers.importers.decoding import UNDECODED, Text
from mnemolog.producers.importers.identity import Ids
from mnemolog.producers.importers.json_rows import Stream, is_json, json_document, json_lines
from mnemolog.producers.importers.names import LISTS, TURN_LISTS, folded
from mnemolog.producers.importers.rows import (
    ASIDES,
    BadRow,
    DateOrder,
    Decimal,
    Format,
    ReadOptions,
    Row,
    Unreadable,
)
from mnemolog.producers.importers.shapes import events_of, split
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import Event, Zone
from mnemolog.schemas.fields import Id, Request, parse

File = str | os.PathLike[str] | BinaryIO

_INHERITED = ("user_id", "session_id", "time", "timezone", "metadata")
_MAX_DEPTH = 5


class _Options(Request):
    user_id: Id | None = None
    session_id: Id | None = None
    timezone: Zone | None = None
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    encoding: str | None = Field(None, min_length=1)
    format: Format | None = None


@dataclass(frozen=True, slots=True)
class Found:
    event: Event
    size: int
    line: int
    item: int | None


@dataclass(slots=True)
class _Place:
    """What a list's rows inherit from what holds it."""

    fields: dict[str, Any]
    depth: int = 0
    conversation: bool = False


class FileReader:
    """Iterate once, for each row's events or its fault. A fault of the whole file is `InvalidRequest`."""

    def __init__(self, file: File, **options: Unpack[ReadOptions]) -> None:
        parse(_Options, options)
        self._file = file
        self._options = options
        self.text: Text | None = None
        self.skipped = 0  # messages in which nothing is said

    @property
    def written_at(self) -> datetime | None:
        """When the file was last modified. A stream or a pipe has no such time."""
        if isinstance(self._file, str | os.PathLike) and (path := Path(self._file)).is_file():
            return datetime.fromtimestamp(max(0, path.stat().st_mtime), UTC)
        return None

    def __iter__(self) -> Iterator[Found | BadRow]:
        defaults = {"user_id": self._options.get("user_id"), "session_id": self._options.get("session_id")}
        place = _Place({name: value for name, value in defaults.items() if value is not None})
        try:
            with contextlib.ExitStack() as stack:
                file, suffix = self._file, ""
                if isinstance(file, str | os.PathLike):
                    suffix = Path(file).suffix.lower()
                    file = stack.enter_context(Path(file).open("rb"))
                self._ids = stack.enter_context(contextlib.closing(Ids()))
                self.text = Text(file, self._options.get("encoding"))
                for row in self._rows(self.text, suffix):
                    yield from self._walk(row, None, place)
        except OSError as error:
            raise InvalidRequest(f"cannot read the file: {error.strerror or 'it is not readable'}") from None

    def _rows(self, text: Text, suffix: str) -> Iterable[Row | BadRow]:
        if is_export(text.head[:8192].encode(errors="replace")):
            raise InvalidRequest(
                "the file is an export of mnemolog's: give it, in UTF-8, to `Client.import_export` or to "
                "`mnemolog import`"
            )
        format = self._options.get("format") or _format_of(text.head, suffix)
        if format == "csv":
            return csv_rows(text, self._options.get("decimal"))
        return json_lines(text) if format == "jsonl" else json_document(text)

    def _walk(self, row: Row | BadRow, item: int | None, place: _Place) -> Iterator[Found | BadRow]:
        if isinstance(row, BadRow):
            yield row
        elif place.depth > _MAX_DEPTH or not isinstance(row.value, dict | list | Stream):
            yield BadRow(row.line, "is not an event or a message, which is a JSON object", item)
        elif not isinstance(row.value, dict):
            # A list that the file starts with holds rows; any other is a conversation.
            inner = _Place(dict(place.fields), place.depth + 1, conversation=isinstance(row.value, list))
            yield from self._walk_list(row.line, row.value, inner)
        elif names := _lists_in(row.value):
            own, _ = split({name: value for name, value in row.value.items() if name not in names})
            for name in names:
                fields = place.fields | {field: own[field] for field in _INHERITED if field in own}
                conversation = folded(name) in TURN_LISTS
                if (
                    conversation
                    and "session_id" not in own
                    and (id := own.get("id") or row.value.get("uuid"))
                ):
                    fields["session_id"] = id
                yield from self._walk_list(
                    row.line, row.value[name], _Place(fields, place.depth + 1, conversation)
                )
        elif row.value:
            yield from self._events(row, item, place)

    def _walk_list(self, line: int, rows: list[Any] | Stream, place: _Place) -> Iterator[Found | BadRow]:
        listed = rows.rows if isinstance(rows, Stream) else (Row(line, value) for value in rows)
        for item, row in enumerate(listed, 1):
            yield from self._walk(row, item, place)

    def _events(self, row: Row, item: int | None, place: _Place) -> Iterator[Found | BadRow]:
        try:
            events = list(events_of(row.value, place.fields, self._options))
            self.skipped += not events
            for fields in events:
                yield Found(*self._identified(fields, place), row.line, item)
        except (Unreadable, InvalidRequest) as error:
            cause = str(error).replace("an event needs a user_id", "has no user_id: add one, or pass --user")
            if "surrogate" in cause and self.text and repr(UNDECODED)[1:-1] in repr(row.value):
                cause = f"has bytes that are not {self.text.encoding}: mend them, or pass --encoding"
            yield BadRow(row.line, cause, item)

    def _identified(self, fields: dict[str, Any], place: _Place) -> tuple[Event, int]:
        # A conversation's messages may be numbered from 1, so there an id is only part of the content.
        own_id = "id" in fields and not place.conversation
        event = parse_event({"id": "-"} | fields, time.time())
        encoded = event.encode()
        if own_id:
            return event, len(encoded)
        changes = {}
        if place.conversation and event.session_id is None and event.role != "system":
            # With no name of its own, a conversation is named for its first turn.
            session_id = place.fields["session_id"] = self._ids.next(b"session" + encoded)
            changes["session_id"] = session_id
            encoded = event.model_copy(update=changes).encode()
        return event.model_copy(update=changes | {"id": self._ids.next(encoded)}), len(encoded)


def read_events(
    file: File, *, on_bad_row: Callable[[BadRow], object] | None = None, **options: Unpack[ReadOptions]
) -> Iterator[Event]:
    """The events in JSON Lines, JSON or CSV. A bad row goes to `on_bad_row`, or raises `InvalidRequest`."""
    for found in FileReader(file, **options):
        if isinstance(found, Found):
            yield found.event
        elif on_bad_row is None:
            raise InvalidRequest(str(found))
        else:
            on_bad_row(found)


def _lists_in(given: dict[str, Any]) -> list[str]:
    """The fields that hold rows. An event of its own may have a list of any name, as metadata."""
    names = [
        name for name, value in given.items() if isinstance(value, list | Stream) and folded(name) in LISTS
    ]
    if not names or any(isinstance(given[name], Stream) for name in names):
        return [name for name in names if isinstance(given[name], Stream)]
    return [] if {"text", "key"} & split(given)[0].keys() else names


def _format_of(head: str, suffix: str) -> Format:
    """By the content first, since names mislead."""
    lines = [line.strip() for line in head.split("\n", 50)[:50]]
    lines = [line for line in lines if line and not line.startswith(ASIDES)]
    if not lines:
        return "jsonl"
    first = lines[0]
    if suffix in (".csv", ".tsv") and not (first in "[{" or first.startswith(('{"', "[{"))):
        return "csv"
    if not first.startswith(("[", "{")):
        return "jsonl" if suffix in (".jsonl", ".ndjson") else "json" if suffix == ".json" else "csv"
    if len(lines) == 1 or first.endswith(("[", "{")):
        return "json"
    whole = is_json(first.removesuffix(",")) or (first[0] == lines[1][0] == "{" and is_json(lines[1]))
    return "jsonl" if whole or (suffix in (".jsonl", ".ndjson") and first[0] == "{") else "json"
