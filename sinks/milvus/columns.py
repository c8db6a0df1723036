"""Rows as Milvus stores them, and filters as it reads them. Only digits and hashes enter either."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus.mask import mask

LONGEST_STRING = 65_535
_SUBJECT_DIGITS = 32
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NEVER = 2**62

# A keyed hash of a session, an intent or an entity. A row and a filter must give it in the same form.
Tag = int | str | bytes


@dataclass(frozen=True, kw_only=True, eq=False)
class VectorRow:
    number: int
    version: int
    seq: int
    status: str
    kind: str
    audience: Collection[str]
    agent: str
    time: datetime
    expires_at: datetime | None = None
    vector: NDArray[np.float32]  # as the embedder gave it
    tags: Collection[Tag] = ()


@dataclass(frozen=True, kw_only=True)
class VectorFilter:
    """A row must pass every field. None lets all rows pass; an empty choice lets none."""

    audiences: Collection[str] | None  # it has no default, so that no caller leaves it out
    statuses: Collection[str] | None = None
    kinds: Collection[str] | None = None
    agents: Collection[str] | None = None
    since: datetime | None = None  # inside the range
    until: datetime | None = None  # outside the range
    alive_at: datetime | None = None  # not expired at this moment
    tags: Collection[Tag] = ()  # all of them
    any_tags: Collection[Collection[Tag]] = ()  # one from each group
    numbers: Collection[int] | None = None


def checked(subject_id: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{_SUBJECT_DIGITS}}}", subject_id):
        raise InvalidRequest(f"a subject id is {_SUBJECT_DIGITS} lower-case hex digits")
    return subject_id


def row_id(subject_id: str, number: int) -> str:
    return f"{subject_id}{number:d}"


def number_of(row_id: str) -> int:
    return int(row_id[_SUBJECT_DIGITS:])


def masked_units(subject: Subject, vectors: Sequence[ArrayLike]) -> NDArray[np.float32]:
    """Unit length makes the inner product, which is cheaper, the cosine."""
    try:
        matrix = np.asarray(vectors, np.float32)
        lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    except ValueError:
        raise InvalidRequest("the vectors must be lists of numbers, all of one width") from None
    if matrix.ndim != 2 or not (np.isfinite(lengths).all() and lengths.all()):
        raise InvalidRequest("a vector must be one row of finite numbers, not all zero")
    return mask(subject, matrix / lengths)


def entities(subject: Subject, rows: Sequence[VectorRow]) -> list[dict[str, Any]]:
    vectors = masked_units(subject, [row.vector for row in rows]).tolist()
    return [_entity(subject, row) | {"vector": vector} for row, vector in zip(rows, vectors, strict=True)]


def _entity(subject: Subject, row: VectorRow) -> dict[str, Any]:
    """An audience has one entry besides its `shared:` ones. As an integer it is far cheaper to test."""
    plain, shared = _split(row.audience)
    if len(plain) > 1:
        raise InvalidRequest(f"memory {row.number} has an audience that `audience_of` does not give")
    return {
        "id": row_id(subject.id, row.number),
        "subject": checked(subject.id),
        "number": row.number,
        "version": row.version,
        "seq": row.seq,
        "said_at": _microseconds(row.time),
        "expires_at": _microseconds(row.expires_at) if row.expires_at else _NEVER,
        "status": _code(subject, "status", row.status),
        "kind": _code(subject, "kind", row.kind),
        "agent": _code(subject, "agent", row.agent),
        "audience": _code(subject, "audience", plain[0]) if plain else -1,
        "shared": _joined(subject, "shared", shared),
        "tags": _joined(subject, "tags", row.tags),
    }


def conditions(subject: Subject, where: VectorFilter) -> list[str] | None:
    """The clauses that must all be true, or None if no row can pass."""
    choices = {"status": where.statuses, "kind": where.kinds, "agent": where.agents}
    groups = [*([tag] for tag in where.tags), *where.any_tags]
    if any(
        each is not None and not len(each)
        for each in (where.audiences, where.numbers, *choices.values(), *groups)
    ):
        return None

    clauses = [_one_of(subject, field, values) for field, values in choices.items() if values is not None]
    if where.audiences is not None:
        plain, shared = _split(where.audiences)
        options = [_one_of(subject, "audience", plain)] if plain else []
        options += _holds(subject, "shared", shared)
        clauses.append(f"({' or '.join(options)})")
    clauses += [f"({' or '.join(_holds(subject, 'tags', group))})" for group in groups]
    moments = {"said_at >=": where.since, "said_at <": where.until, "expires_at >": where.alive_at}
    clauses += [f"{test} {_microseconds(moment)}" for test, moment in moments.items() if moment is not None]
    if where.numbers is not None:
        clauses.append(numbered(where.numbers))
    return clauses


def numbered(numbers: Iterable[int]) -> str:
    return f"number in [{','.join(f'{number:d}' for number in numbers)}]"


def _split(audiences: Iterable[str]) -> tuple[list[str], list[str]]:
    entries = set(audiences)
    shared = {entry for entry in entries if entry.startswith("shared:")}
    return sorted(entries - shared), sorted(shared)


def _code(subject: Subject, field: str, value: str) -> int:
    return int.from_bytes(subject.hash(f"vector/{field}", value, 8)) >> 1


def _one_of(subject: Subject, field: str, values: Iterable[str]) -> str:
    return f"{field} in [{','.join(str(_code(subject, field, value)) for value in values)}]"


def _joined(subject: Subject, field: str, values: Iterable[Tag]) -> str:
    """One string and not an array: Milvus Lite filters strings in Arrow, but arrays row by row in Python.

    The hashes have one length and a space between them, so a substring match is an exact match.
    """
    joined = " ".join(_hashes(subject, field, values))
    if len(joined) > LONGEST_STRING:
        raise InvalidRequest(f"a memory has more entries in `{field}` than Milvus can store")
    return joined


def _holds(subject: Subject, field: str, values: Iterable[Tag]) -> list[str]:
    return [f'{field} like "%{digits}%"' for digits in _hashes(subject, field, values)]


def _hashes(subject: Subject, field: str, values: Iterable[Tag]) -> list[str]:
    texts = dict.fromkeys(value.hex() if isinstance(value, bytes) else str(value) for value in values)
    return [subject.hash(f"vector/{field}", text, 8).hex() for text in texts]


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)
