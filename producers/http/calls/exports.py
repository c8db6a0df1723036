"""Export and import of all that is held about a person, and the feed of changes."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from mnemolog.producers.http.base import ClientBase
from mnemolog.producers.http.plan import Plan, Send, call
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable
from mnemolog.schemas.fields import parse
from mnemolog.schemas.portability import (
    FORMAT,
    MAX_LINE_BYTES,
    PART_BYTES,
    VERSION,
    Changes,
    Header,
    Imported,
    short_lines,
)

_PART_BYTES = PART_BYTES
# Release 0.1.0 wrote all of an event's changes on one line, however many there were.
_MAX_UNCUT_BYTES = 256 * 1024 * 1024
_BOM = b"\xef\xbb\xbf"
# The others say what these give again, or do not last.
_IMPORTED = ("event", "read")


def is_export(start: bytes) -> bool:
    """By a file's first line."""
    return _fields(start.removeprefix(_BOM).partition(b"\n")[0]).get("format") == FORMAT


def require_whole(export: bytes) -> bytes:
    last = _fields(export[export.rfind(b"\n", 0, -1) + 1 :])
    if last.get("type") != "end":
        raise ServiceUnavailable(last.get("detail") or "The export was cut short; export again.")
    return export


def read_export(export: bytes | Iterable[bytes]) -> tuple[Header, Iterator[tuple[list[bytes], bool]]]:
    """Its header, and its lines in parts, each with whether it is the last. A file that is cut short or
    damaged raises before the last."""
    source = io.BytesIO(export) if isinstance(export, bytes) else export
    lines = _lines(source) if isinstance(source, io.BufferedIOBase) else iter(source)
    first = next(lines, b"")
    if not isinstance(first, bytes) or not is_export(first):
        raise InvalidRequest("export: must be the bytes that `mnemolog export` wrote, header and all")
    fields = _fields(first.removeprefix(_BOM))
    if fields.get("version") != VERSION:
        raise InvalidRequest(f"export: is not of version {VERSION}; upgrade mnemolog to read it")
    return parse(Header, fields), _parts(lines)


def _lines(file: io.BufferedIOBase) -> Iterator[bytes]:
    """No more is read of a line than any export could have."""
    for number, start in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        line, limit = start, MAX_LINE_BYTES
        if not line.endswith(b"\n") and (b'"changes":[{' in line or b'"versions":[[' in line):
            limit = _MAX_UNCUT_BYTES
            line += file.readline(limit + 1 - len(line))
        if len(line) > limit:
            raise InvalidRequest(
                f"export: line {number} is over {limit >> 20} MB; nothing was imported. Export again."
            )
        yield line


def _parts(lines: Iterator[bytes]) -> Iterator[tuple[list[bytes], bool]]:
    part: list[bytes] = []
    size, count = 0, 1
    for number, line in enumerate(lines, 2):
        if not line.strip():
            continue
        fields = _fields(line)
        if "type" not in fields:
            raise InvalidRequest(f"export: line {number} is damaged; nothing was imported")
        if fields["type"] == "end":
            if fields.get("lines") != count or any(rest.strip() for rest in lines):
                raise InvalidRequest("export: lines were added or taken out; nothing was imported")
            yield part, True
            return
        count += 1
        if fields["type"] in _IMPORTED:
            for short in map(orjson.dumps, short_lines(fields)) if len(line) > MAX_LINE_BYTES else [line]:
                if part and size + len(short) > _PART_BYTES:
                    yield part, False
                    part, size = [], 0
                part.append(short)
                size += len(short)
    raise InvalidRequest("export: is cut short, with no `end` line; nothing was imported")


def _fields(line: bytes) -> dict[str, Any]:
    try:
        fields = orjson.loads(line)
    except orjson.JSONDecodeError:
        return {}
    return fields if isinstance(fields, dict) else {}


class ExportCalls(ClientBase):
    @call
    def export(self, *, user_id: str, timeout: float = 600.0) -> Plan[bytes]:
        """All that is held about a user, with its history and who read it, as JSON Lines."""
        reply = yield Send("GET", "/v1/export", {"user_id": user_id}, timeout=timeout)
        return require_whole(reply.content)

    @call
    def import_export(
        self, export: bytes | Iterable[bytes], *, user_id: str | None = None, timeout: float = 600.0
    ) -> Plan[Imported]:
        """Load an export (its bytes, or a file open for them) into a user who has no memories.

        All of it takes effect or none, and a repeat is harmless. `user_id` defaults to the export's.
        """
        header, parts = read_export(export)
        imported, user_id = Imported(status="imported"), header.user_id if user_id is None else user_id
        for part, (lines, last) in enumerate(parts):
            if header.user_id is None:
                continue
            fields = {"user_id": user_id, "id": header.id, "part": part, "last": last}
            body = orjson.dumps(fields | {"lines": [orjson.Fragment(line) for line in lines]})
            imported = (yield Send("POST", "/v1/imports", body=body, timeout=timeout)).read(Imported)
            if imported.status == "repeated":
                break
        return imported

    @call
    def changes(self, cursor: str | None = None, *, limit: int = 200) -> Plan[Changes]:
        """The tenant's memories that changed after a cursor, and its deletions. With none it gives all."""
        return (yield Send("GET", "/v1/changes", {"cursor": cursor, "limit": limit})).read(Changes)
