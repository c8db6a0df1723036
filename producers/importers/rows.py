"""What the stages of reading a file hand to each other."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, TypedDict

from pydantic import Field

from mnemolog.schemas.event import Event, Zone
from mnemolog.schemas.fields import Id, Request, parse

# A longer row is skipped, not held. A conversation that is given as one JSON value counts as a row.
MAX_ROW_CHARS = 4_000_000
TOO_LONG = f"is longer than {MAX_ROW_CHARS:,} characters"
# Text that was copied from a chat or a wiki comes between two of these.
FENCE = "```"
# How the lines around JSON start that are not part of it.
ASIDES = ("#", "//", FENCE)

Format = Literal["jsonl", "json", "csv"]
DateOrder = Literal["dmy", "mdy"]
Decimal = Literal["point", "comma"]


class ReadOptions(TypedDict, total=False):
    user_id: str | None  # for rows that name none
    session_id: str | None  # likewise
    timezone: str | None  # of times that have no offset
    date_order: DateOrder | None  # of dates such as 01/02/2026
    decimal: Decimal | None  # of numbers such as 1,234
    encoding: str | None
    format: Format | None
    map: str | os.PathLike[str] | None  # a mapping's file, or the name of a shipped one


class _Options(Request):
    user_id: Id | None = None
    session_id: Id | None = None
    timezone: Zone | None = None
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    encoding: str | None = Field(None, min_length=1)
    format: Format | None = None
    map: Path | None = None


def check_options(options: ReadOptions) -> None:
    parse(_Options, options)


@dataclass(frozen=True, slots=True)
class Row:
    """A JSON value, or a table's row as an object, with the line that it starts on."""

    line: int
    value: Any
    from_table: bool = False  # then its header gave the shape, and an empty cell is left out


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that did not go in. The cause never repeats the row's content."""

    line: int
    cause: str
    item: int | None = None  # its place in a list, from 1, where a line may hold many

    def __str__(self) -> str:
        return f"line {self.line}{f', item {self.item}' if self.item else ''}: {self.cause}"


class UnknownRow(BadRow):
    """A row whose shape is not known."""


@dataclass(slots=True)
class Stream:
    """Stands for a list whose items are still to be read."""

    rows: Iterator[Row | BadRow]

    def sample(self) -> list[Any]:
        """The first items, which stay to be read."""
        first = list(islice(self.rows, 5))
        self.rows = chain(first, self.rows)
        return [row.value for row in first if isinstance(row, Row)]


@dataclass(frozen=True, slots=True)
class Found:
    """An event, its size in bytes, and where it was read."""

    event: Event
    size: int
    line: int
    item: int | None


class Unreadable(ValueError):
    """Makes the row at hand a `BadRow`."""


class UnknownShape(Unreadable):
    """Makes the row at hand an `UnknownRow`."""
