"""Rows as Milvus stores them, and filters as it reads them. Only digits and hashes enter either."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus.masking import mask
from mnemolog.sinks.milvus.rows import Tag, VectorFilter, VectorRow

LONGEST_LABELS = 65_535
_SUBJECT_DIGITS = 32
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NEVER = 2**62


def checked(subject_id: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{_SUBJECT_DIGITS}}}", subject_id):
        raise InvalidRequest(f"a subject id is {_SUBJECT_DIGITS} lower-case hex digits")
    return subject_id


def row_id(subject_id: str, number: int) -> str:
    return f"{subject_id}{number:d}"


def number_of(row_id: str) -> int:
    return int(row_id[_SUBJECT_DIGITS:])


def masked_units(subject: Subject, vectors: ArrayLike) -> NDArray[np.float32]:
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
    return [
        {
            "id": row_id(subject.id, row.number),
            "number": row.number,
            "version": row.version,
            "seq": row.seq,
            "said_at": _microseconds(row.time),
            "expires_at": _microseconds(row.expires_at) if row.expires_at else _NEVER,
            "labels": _labels(subject, row),
            "vector": vector,
        }
        for row, vector in zip(rows, vectors, strict=True)
    ]


def conditions(subject: Subject, where: VectorFilter) -> list[str] | None:
    """The clauses that must all hold, or None if no row can pass."""
    choices: list[tuple[str, Collection[Tag] | None]] = [
        ("audience", where.audiences),
        ("status", where.statuses),
        ("kind", where.kinds),
        ("agent", where.agents),
        *(("tag", [tag]) for tag in where.tags),
        *(("tag", group) for group in where.any_tags),
    ]
    clauses = []
    for field, values in choices:
        if values is None:
            continue
        if not values:
            return None
        options = (f'labels like "%{label}%"' for label in _hashes(subject, field, values))
        clauses.append(f"({' or '.join(options)})")
    for test, moment in (
        ("said_at >=", where.since),
        ("said_at <", where.until),
        ("expires_at >", where.alive_at),
    ):
        if moment is not None:
            clauses.append(f"{test} {_microseconds(moment)}")
    if where.numbers is not None:
        if not len(where.numbers):
            return None
        clauses.append(f"number in [{','.join(f'{number:d}' for number in where.numbers)}]")
    return clauses


def _labels(subject: Subject, row: VectorRow) -> str:
    """One string and not an array: Milvus Lite filters strings in Arrow, but arrays row by row in Python.

    The hashes have one length and a space between them, so a substring match is an exact match.
    """
    labels = " ".join(
        [
            *_hashes(subject, "audience", row.audience),
            *_hashes(subject, "status", [row.status]),
            *_hashes(subject, "kind", [row.kind]),
            *_hashes(subject, "agent", [row.agent]),
            *_hashes(subject, "tag", row.tags),
        ]
    )
    if len(labels) > LONGEST_LABELS:
        raise InvalidRequest(f"memory {row.number} has more tags and audiences than Milvus can hold")
    return labels


def _hashes(subject: Subject, field: str, values: Iterable[Tag]) -> list[str]:
    texts = dict.fromkeys(value.hex() if isinstance(value, bytes) else str(value) for value in values)
    return [subject.hash(f"vector/{field}", text, 8).hex() for text in texts]


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)
