"""Sealed vectors, from which Milvus can always be rebuilt."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, array, queries
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.subjects import SubjectRow, lock_subjects, save_subjects

_STORED = np.dtype("<f2")


class Unembedded(NamedTuple):
    record: Record
    seq: int
    text_hash: bytes


class NewVectors(NamedTuple):
    subject: Subject
    row: SubjectRow
    memories: Sequence[Unembedded]
    vectors: NDArray[np.float32]


class Vectored(NamedTuple):
    record: Record
    seq: int
    vector: NDArray[np.float32]


class VectorChanges(NamedTuple):
    """What Milvus must have, and must not, after a stretch of a subject's changes."""

    present: list[Vectored]
    absent: list[int]
    until: int | None  # the last seq of the stretch, if more may follow


def count_live_subjects(connection: Connection) -> int:
    [(count,)] = connection.execute(queries("vectors")["live_subjects"])
    return int(count)


def read_unembedded(
    connection: Connection, space: EmbeddingSpace, after: Mapping[Subject, int], limit: int
) -> dict[Subject, list[Unembedded]]:
    """Up to `limit` of each subject's, after its seq."""
    return {
        subject: [
            Unembedded(rows.open_record(subject, id, version, sealed), seq, text_hash)
            for id, version, sealed, seq, text_hash in found
        ]
        for subject, found in _read_after(connection, "unembedded", space, after, limit).items()
    }


def store_vectors(connection: Connection, space: EmbeddingSpace, batch: Iterable[NewVectors]) -> None:
    """Advances each subject's row, which the caller has locked and will save."""
    new = []
    for subject, row, memories, vectors in batch:
        for memory, vector in zip(memories, vectors.astype(_STORED), strict=True):
            row.seq += 1
            number = memory.record.number
            sealed = subject.seal(vector.tobytes(), f"vector/{space.id}/{number}")
            new.append((subject.id, number, row.seq, memory.text_hash, sealed))
    if new:
        *columns, blobs = zip(*new, strict=True)
        parameters = dict(zip(("subjects", "numbers", "seqs", "hashes"), map(array, columns), strict=True))
        connection.execute(
            queries("vectors")["store"], {**parameters, "space": space.id, "sealed": list(blobs)}
        )


def resend_vectors(connection: Connection, seen: SubjectRow, space: int, numbers: Sequence[int]) -> None:
    """Has the Milvus sink write these rows again, in a transaction of the caller's. Saving the subject's row
    wakes the sink, also if a change record was lost."""
    row = lock_subjects(connection, {seen.id: seen.tenant})[seen.id]
    if row.fenced_at is None:
        parameters = {"subject": row.id, "space": space, "seq": row.seq, "numbers": array(numbers)}
        connection.execute(queries("vectors")["resend"], parameters)
        row.seq += len(numbers)
        save_subjects(connection, [row])


def open_vectors(
    subject: Subject, space: EmbeddingSpace, found: Iterable[tuple[int, bytes]]
) -> NDArray[np.float32]:
    """A row for each pair of a memory's number and its sealed vector."""
    plain = b"".join([subject.open(sealed, f"vector/{space.id}/{number}") for number, sealed in found])
    return np.frombuffer(plain, _STORED).astype(np.float32).reshape(-1, space.width)


def read_changed(
    connection: Connection, space: EmbeddingSpace, after: Mapping[Subject, int], limit: int
) -> dict[Subject, VectorChanges]:
    """Up to `limit` changes of each subject, after its seq."""
    found = _read_after(connection, "changed", space, after, limit)
    return {subject: _changes(subject, space, own, limit) for subject, own in found.items()}


def _read_after(
    connection: Connection, query: str, space: EmbeddingSpace, after: Mapping[Subject, int], limit: int
) -> dict[Subject, list[Any]]:
    found: dict[str, list[Any]] = {subject.id: [] for subject in after}
    parameters = {"subjects": array(found), "space": space.id, "after": array(after.values()), "limit": limit}
    for id, *row in connection.execute(queries("vectors")[query], parameters, binary=True).fetchall():
        found[id].append(row)
    return {subject: found[subject.id] for subject in after}


def _changes(subject: Subject, space: EmbeddingSpace, found: Sequence[Any], limit: int) -> VectorChanges:
    present, absent = [], []
    for _, number, id, version, seq, sealed, vector, once_indexed in {row[1]: row for row in found}.values():
        if vector is not None:
            record = rows.open_record(subject, id, version, sealed)
            present.append(Vectored(record, seq, open_vectors(subject, space, [(number, vector)])[0]))
        elif once_indexed:
            absent.append(number)
    return VectorChanges(present, absent, found[-1][0] if len(found) == limit else None)


def count_pending(connection: Connection) -> int:
    """At least 1 while memories wait for the first embed worker to name its model."""
    [(waiting,)] = connection.execute(queries("vectors")["any_memory"])
    [(count,)] = connection.execute(queries("vectors")["pending"])
    return int(count + waiting)
