"""Reads the JSON Lines of an export."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable
from mnemolog.schemas.fields import parse
from mnemolog.schemas.portability import FORMAT, VERSION, Header

_PART_BYTES = 4 * 1024 * 1024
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
    lines = iter(io.BytesIO(export) if isinstance(export, bytes) else export)
    first = next(lines, b"")
    if not isinstance(first, bytes) or not is_export(first):
        raise InvalidRequest("export: must be the bytes that `mnemolog export` wrote, header and all")
    fields = _fields(first.removeprefix(_BOM))
    if fields.get("version") != VERSION:
        raise InvalidRequest(f"export: is not of version {VERSION}; upgrade mnemolog to read it")
    return parse(Header, fields), _parts(lines)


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
            if part and size + len(line) > _PART_BYTES:
                yield part, False
                part, size = [], 0
            part.append(line)
            size += len(line)
    raise InvalidRequest("export: is cut short, with no `end` line; nothing was imported")


def _fields(line: bytes) -> dict[str, Any]:
    try:
        fields = orjson.loads(line)
    except orjson.JSONDecodeError:
        return {}
    return fields if isinstance(fields, dict) else {}
