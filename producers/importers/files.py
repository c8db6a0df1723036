"""From a file to events: picks the format, and refuses a file whose shape is not known."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Unpack

from mnemolog.producers.http.calls.exports import is_export
from mnemolog.producers.importers.csv_rows import csv_rows
from mnemolog.producers.importers.identity import Ids
from mnemolog.producers.importers.json_rows import is_json, json_document, json_lines
from mnemolog.producers.importers.mapping import Mapping
from mnemolog.producers.importers.rows import (
    ASIDES,
    BadRow,
    Format,
    Found,
    ReadOptions,
    Row,
    UnknownRow,
    check_options,
)
from mnemolog.producers.importers.text import TextFile
from mnemolog.producers.importers.walker import Walker
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import Event

File = str | os.PathLike[str] | BinaryIO

# A file's shape is judged by its first rows, before any of them is sent.
_SAMPLE_ROWS = 200
_SAMPLE_BYTES = 256 * 1024


class FileReader:
    """Iterate once, for each row's events or its fault. A fault of the whole file is `InvalidRequest`."""

    def __init__(self, file: File, **options: Unpack[ReadOptions]) -> None:
        check_options(options)
        self._file = file
        self._options = options
        self._mapping = Mapping.load(source) if (source := options.get("map")) else None
        self._walker: Walker | None = None
        self.text: TextFile | None = None

    @property
    def skipped(self) -> int:
        """The messages in which nothing is said, and the rows that a mapping leaves out."""
        return self._walker.skipped if self._walker else 0

    @property
    def unmet(self) -> list[str]:
        """The fields of the named mapping that were null in every row so far, as a misspelt one is."""
        return self._walker.unmet if self._walker else []

    @property
    def written_at(self) -> datetime | None:
        """When the file was last modified. A stream or a pipe has no such time."""
        if isinstance(self._file, str | os.PathLike) and (path := Path(self._file)).is_file():
            return datetime.fromtimestamp(max(0, path.stat().st_mtime), UTC)
        return None

    def __iter__(self) -> Iterator[Found | BadRow]:
        try:
            with contextlib.ExitStack() as stack:
                file, suffix = self._file, ""
                if isinstance(file, str | os.PathLike):
                    suffix = Path(file).suffix.lower()
                    file = stack.enter_context(Path(file).open("rb"))
                ids = stack.enter_context(contextlib.closing(Ids()))
                walker = self._walker = Walker(self._options, self._mapping, ids)
                self.text = TextFile(file, self._options.get("encoding"))
                results = (found for row in self._rows(self.text, suffix) for found in walker.read(row))
                yield from self._sample(results)
                yield from results
        except OSError as error:
            raise InvalidRequest(f"cannot read the file: {error.strerror or 'it is not readable'}") from None

    def _rows(self, text: TextFile, suffix: str) -> Iterable[Row | BadRow]:
        if is_export(text.head[:8192].encode(errors="replace")):
            raise InvalidRequest(
                "the file is an export of mnemolog's: give it, in UTF-8, to `Client.import_export` or to "
                "`mnemolog import`"
            )
        format = self._options.get("format") or _format_of(text.head, suffix)
        if format == "csv":
            return csv_rows(text, self._options.get("decimal"), self._mapping)
        return json_lines(text) if format == "jsonl" else json_document(text)

    def _sample(self, results: Iterator[Found | BadRow]) -> list[Found | BadRow]:
        """One odd row is reported alone. If there are more, reading the rest would give half of the file."""
        sample: list[Found | BadRow] = []
        size = 0
        for found in results:
            sample.append(found)
            size += found.size if isinstance(found, Found) else 0
            if len(sample) == _SAMPLE_ROWS or size >= _SAMPLE_BYTES:
                break
        unknown = [found for found in sample if isinstance(found, UnknownRow)]
        if unknown and (len(unknown) * 2 >= len(sample) or len(unknown) > max(1, len(sample) / 10)):
            cause = "--map does not fit the file" if self._mapping else "the file's shape is not known"
            remedy = "" if self._mapping else " Say where its text and its users are with --map."
            raise InvalidRequest(f"{cause}, so nothing was read ({unknown[0]}).{remedy}")
        return sample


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
