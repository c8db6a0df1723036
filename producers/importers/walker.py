"""From a row to its events: applies mappings, walks lists and conversations, and gives each event its id."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mnemolog.producers.arguments import parse_event
from mnemolog.producers.importers.identity import IdSource
from mnemolog.producers.importers.mapping import Lineage, Mapping, shipped
from mnemolog.producers.importers.names import TURN_LISTS, folded
from mnemolog.producers.importers.pieces import in_pieces
from mnemolog.producers.importers.rows import (
    BadRow,
    Found,
    ReadOptions,
    Row,
    Stream,
    UnknownRow,
    UnknownShape,
    Unreadable,
)
from mnemolog.producers.importers.shapes import events_of, has_content, is_deleted, lists_in, role_of, split
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import Event

_INHERITED = ("user_id", "session_id", "time", "timezone", "metadata")
_MAX_DEPTH = 5

Results = Iterator[Found | BadRow]


@dataclass(slots=True)
class _Scope:
    """What a list's rows inherit from what holds it."""

    fields: dict[str, Any]
    depth: int = 0
    conversation: bool = False


class Walker:
    """A `mapping` alone reads each row. With none, a shipped one may, or else the built-in shapes."""

    def __init__(
        self,
        options: ReadOptions,
        mapping: Mapping | None,
        ids: IdSource,
        record: dict[str, Any] | None = None,
    ) -> None:
        self._record = record  # the Kafka record that holds the value: its `parent()`
        self._options = options
        self._mapping = mapping
        self._ids = ids
        self._recognised: Mapping | None = None  # the shipped mapping that applied last
        self.skipped = 0  # messages in which nothing is said, and rows that a mapping leaves out
        self.unmet = mapping.field_names if mapping else []  # its fields that no row has given yet

    def read(self, row: Row | BadRow, **defaults: Any) -> Results:
        defaults |= {
            name: self._options.get(name) or defaults.get(name) for name in ("user_id", "session_id")
        }
        return self._walk(row, None, _Scope({name: value for name, value in defaults.items() if value}))

    def _walk(self, row: Row | BadRow, item: int | None, scope: _Scope) -> Results:
        if isinstance(row, BadRow):
            yield row
            return
        try:
            yield from self._value(row, item, scope)
        except (Unreadable, InvalidRequest) as error:
            if isinstance(error, InvalidRequest) and _is_streamed(row.value):
                raise  # a fault of the file, met while its list was read
            yield _bad_row(error, row.line, item)

    def _value(self, row: Row, item: int | None, scope: _Scope) -> Results:
        value = row.value
        if scope.depth > _MAX_DEPTH or not isinstance(value, dict | list | Stream):
            raise UnknownShape("is not an event or a message, which is a JSON object")
        if isinstance(value, Stream) or (isinstance(value, list) and not self._mapping):
            # A list that the file starts with holds rows; any other is a conversation.
            inner = _Scope(dict(scope.fields), scope.depth + 1, conversation=isinstance(value, list))
            yield from self._list(row.line, value, inner)
        elif not value:
            return
        elif mapping := self._mapping or self._shipped_for(value):
            yield from self._mapped(mapping, row, item, scope)
        elif isinstance(value, dict) and (names := lists_in(value)):
            own, _ = split({name: found for name, found in value.items() if name not in names})
            for name in names:
                fields = scope.fields | {field: own[field] for field in _INHERITED if field in own}
                conversation = folded(name) in TURN_LISTS
                if conversation and "session_id" not in own and (id := own.get("id") or value.get("uuid")):
                    fields["session_id"] = id
                yield from self._list(row.line, value[name], _Scope(fields, scope.depth + 1, conversation))
        elif isinstance(value, dict) and (row.from_table or has_content(value)):
            if is_deleted(value):
                self.skipped += 1
            else:
                yield from self._events(self._fields_of(value, scope), row.line, item, scope)
        elif self._recognised and self._recognised.skips((value,)):
            # A program adds new kinds of bookkeeping lines to its log.
            self.skipped += 1
        else:
            raise UnknownShape("has no text, key or messages under a name that is known")

    def _list(self, line: int, rows: list[Any] | Stream, scope: _Scope) -> Results:
        listed = rows.rows if isinstance(rows, Stream) else (Row(line, value) for value in rows)
        for item, row in enumerate(listed, 1):
            yield from self._walk(row, item, scope)

    def _shipped_for(self, value: Any) -> Mapping | None:
        sample = {n: found.sample() if isinstance(found, Stream) else found for n, found in value.items()}
        found = next((mapping for mapping in shipped().values() if mapping.recognises(sample)), None)
        if found and not found.has_rows:
            self._recognised = found
        return found

    def _mapped(self, mapping: Mapping, row: Row, item: int | None, scope: _Scope) -> Results:
        if not _is_streamed(row.value):
            if mapping is self._mapping and not mapping.accepts(row.value):
                self.skipped += 1
                return
            for group in mapping.groups((self._record, row.value)):
                if isinstance(group, Unreadable):
                    yield _bad_row(group, row.line, item)
                    continue
                inner = _Scope(dict(scope.fields), scope.depth + 1) if mapping.has_rows else scope
                yield from self._group(mapping, group, row.line, item, inner)
            return
        # An object too large to hold is mapped once for each item of its list.
        name, stream = next(field for field in row.value.items() if isinstance(field[1], Stream))
        if name not in mapping.names:
            yield from self._mapped(mapping, Row(row.line, row.value | {name: []}), item, scope)
            return
        for place, part in enumerate(stream.rows, 1):
            try:
                if isinstance(part, BadRow):
                    yield part
                else:
                    yield from self._mapped(
                        mapping, Row(part.line, row.value | {name: [part.value]}), place, scope
                    )
            except Unreadable as error:
                yield _bad_row(error, part.line, place)

    def _group(
        self, mapping: Mapping, rows: list[Lineage], line: int, item: int | None, scope: _Scope
    ) -> Results:
        new_from = _start_of_new_turns(mapping, rows) if mapping.repeats_history else 0
        repeats: Counter[str] = Counter()
        for place, row in enumerate(rows):
            where = item if item or not mapping.has_rows else place + 1
            try:
                if mapping.skips(row):
                    self.skipped += 1
                    continue
                given = mapping.fields(row)
                self.unmet = [name for name in self.unmet if name not in given]
                if not {"text", "key"} & given.keys():
                    raise UnknownShape("has nothing where the mapping's `text` or `key` looks")
                if "key" not in given and isinstance(given["text"], str) and not given["text"].strip():
                    self.skipped += 1
                    continue
                events = self._fields_of(given, scope)
                if mapping.repeats_history:
                    trace = mapping.trace_of(row) if place >= new_from else None
                    events = [fields for fields in events if self._is_new(fields, repeats, trace)]
                elif mapping.has_rows:
                    scope.conversation = "id" not in given and bool({"role", "speaker"} & given.keys())
                yield from self._events(events, line, where, scope)
            except (Unreadable, InvalidRequest) as error:
                yield _bad_row(error, line, where)

    def _is_new(self, fields: dict[str, Any], repeats: Counter[str], trace: Any) -> bool:
        """Whether a turn of a trace was not read before. `trace` is None for a turn in its history."""
        turn = ascii([fields.get(name) for name in ("user_id", "session_id", "role", "text")])
        repeats[turn] += 1
        turn += f" {repeats[turn]}"
        return self._ids.is_new_turn(turn, None if fields.get("role") == "system" else trace)

    def _fields_of(self, given: dict[str, Any], scope: _Scope) -> list[dict[str, Any]]:
        events = list(events_of(given, scope.fields, self._options))
        self.skipped += not events
        return events

    def _events(self, events: list[dict[str, Any]], line: int, item: int | None, scope: _Scope) -> Results:
        for fields in events:
            yield from [Found(*self._identified(piece, scope), line, item) for piece in in_pieces(fields)]

    def _identified(self, fields: dict[str, Any], scope: _Scope) -> tuple[Event, int]:
        # A conversation's messages may be numbered from 1, so there an id is only part of the content.
        own_id = "id" in fields and not scope.conversation
        event = parse_event({"id": "-"} | fields, time.time())
        encoded = event.encode()
        if own_id:
            return event, len(encoded)
        changes = {}
        if scope.conversation and event.session_id is None and event.role != "system":
            # With no name of its own, a conversation is named for its first turn.
            session_id = scope.fields["session_id"] = self._ids.next(b"session" + encoded)
            changes["session_id"] = session_id
            encoded = event.model_copy(update=changes).encode()
        return event.model_copy(update=changes | {"id": self._ids.next(encoded)}), len(encoded)


def _start_of_new_turns(mapping: Mapping, rows: list[Lineage]) -> int:
    """A trace adds its reply, and whatever came after the reply before that. The rest is history."""
    replies = "".join("r" if role_of(mapping.fields(row).get("role")) == "assistant" else "-" for row in rows)
    return replies.rstrip("r").rfind("r") + 1


def _is_streamed(value: Any) -> bool:
    return any(
        isinstance(found, Stream) for found in (value.values() if isinstance(value, dict) else [value])
    )


def _bad_row(error: Exception, line: int, item: int | None) -> BadRow:
    cause = str(error).replace("an event needs a user_id", "has no user_id: add one, or pass --user")
    return (UnknownRow if isinstance(error, UnknownShape) else BadRow)(line, cause, item)
