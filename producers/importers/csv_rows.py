"""Reads a table: finds its header and its delimiter, then gives each row as an object."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest

from mnemolog.producers.importers.cells import cell_value
from mnemolog.producers.importers.mapping import Mapping
from mnemolog.producers.importers.names import assign, folded
from mnemolog.producers.importers.rows import FENCE, TOO_LONG, BadRow, Decimal, Row, Unreadable
from mnemolog.producers.importers.text import TextFile
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import MAX_EVENT_BYTES

DELIMITERS = ",;\t|，；"
HEADER_WITHIN_LINES = 100


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]
    fields: dict[str, str]

    @cached_property
    def metadata(self) -> list[str]:
        """The names as metadata: `Order No` is `order_no`, and `metadata.NAME` keeps its spelling."""
        return [
            name if name.startswith("metadata.") else "_".join(name.lower().split()) or f"column_{place}"
            for place, name in enumerate(self.names, 1)
        ]


def csv_rows(text: TextFile, decimal: Decimal | None, mapping: Mapping | None) -> Iterator[Row | BadRow]:
    """For a mapping, the columns keep their names and the cells stay text."""
    # The module's limit is one for the whole process, and by default below the length of an event's text.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_EVENT_BYTES))
    header = _find_header(text.head, mapping)
    folded_names = [folded(name) for name in header.names]
    if len(set(header.metadata)) < len(header.names):
        raise InvalidRequest(f"line {header.line}: two columns have the same name")
    for record in _records(islice(text.lines(), header.line, None), header.delimiter):
        if isinstance(record, BadRow):
            yield record
            continue
        line, cells = record
        if cells and cells[0] == FENCE and not any(cells[1:]):
            continue
        # Files that were joined repeat their header.
        if any(cells) and not (
            folded(cells[0]) == folded_names[0] and list(map(folded, cells)) == folded_names
        ):
            try:
                yield Row(line, _as_object(header, cells, decimal, typed=mapping is None), from_table=True)
            except Unreadable as error:
                yield BadRow(line, str(error))


def _find_header(head: str, mapping: Mapping | None) -> _Header:
    """The line that names the most fields, text or key among them. What lies above it is a title."""
    best: _Header | None = None
    first_full: dict[tuple[str, int], list[str]] = {}  # by delimiter and width
    for number, line in enumerate(head.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES], 1):
        for delimiter in DELIMITERS:
            names = [
                _trim(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            if _is_data(names, first_full.get((delimiter, len(names)))):
                continue
            if len(names) > 2 and all(names):
                first_full.setdefault((delimiter, len(names)), names)
            if mapping:
                names = _as_spelled_in(mapping, names)
            fields = {name: name for name in names if name in mapping.names} if mapping else assign(names)
            if (mapping or {"text", "key"} & set(fields.values())) and len(fields) > (
                len(best.fields) if best else 0
            ):
                best = _Header(number, delimiter, names, fields)
    if best is None and mapping:
        raise InvalidRequest("the file is not JSON, and has no CSV header with a column that --map names")
    if best is None:
        raise InvalidRequest(
            "this form of file is not read: it is not JSON, and has no CSV header with a column `text` (or "
            "`content`) or `key`. For a table with other columns, name them with --map"
        )
    return best


def _is_data(cells: list[str], above: list[str] | None) -> bool:
    """A row may hold words such as `user` and `text`. `above` is an earlier full line of its width."""
    return above is not None and (bool(assign(above)) or any(cell[:1].isdigit() for cell in cells))


def _as_spelled_in(mapping: Mapping, names: list[str]) -> list[str]:
    """A column that the mapping names in another case, or with other spaces, takes that name."""
    missing = {folded(name): name for name in sorted(mapping.names - set(names)) if folded(name)}
    return [name if name in mapping.names else missing.get(folded(name), name) for name in names]


def _records(
    lines: Iterator[tuple[int, str | None]], delimiter: str
) -> Iterator[tuple[int, list[str]] | BadRow]:
    """A quote that never closes swallows the lines after it, so those are read again."""
    again: deque[tuple[int, str | None]] = deque()
    taken: list[tuple[int, str | None]] = []

    def feed() -> Iterator[str]:
        size = 0
        while found := again.popleft() if again else next(lines, None):
            size = size + 1 + len(found[1] or "") if taken else 0
            taken.append(found)
            if found[1] is None or size > MAX_EVENT_BYTES:
                raise csv.Error
            yield found[1] + "\n"

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True):
                yield taken[0][0], [_trim(cell) for cell in cells]
                taken.clear()
            return
        except csv.Error:
            line, content = taken[0]
            cause = (
                'has a quote that is not closed or not doubled (write " as ""), or a cell that is too long'
            )
            yield BadRow(line, TOO_LONG if content is None else cause)
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _as_object(header: _Header, cells: list[str], decimal: Decimal | None, typed: bool) -> dict[str, object]:
    if any(cells[len(header.names) :]):
        raise Unreadable(
            f"has more cells than the header: put text that holds {header.delimiter!r} in quotes"
        )
    if not typed:
        return dict(zip_longest(header.names, cells[: len(header.names)], fillvalue=""))
    found: dict[str, object] = {}
    for place, (name, cell) in enumerate(zip(header.names, cells, strict=False)):
        # A first column with no name is a data frame's row numbers.
        if cell and (name or place):
            field = header.fields.get(name)
            value = cell_value(field, cell, decimal or ("comma?" if header.delimiter != "," else None))
            if value is not None or field == "value":
                found[field or header.metadata[place]] = value
    return found


def _trim(cell: str) -> str:
    return cell.strip().strip("\ufeff\x1a")
