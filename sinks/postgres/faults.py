"""The faults that only a worker or a request can see, kept where every status check finds them."""

from collections.abc import Iterable
from datetime import timedelta

from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks.postgres.database import Connection, array, queries
from mnemolog.sinks.postgres.spaces import EmbeddingSpace
from mnemolog.sinks.postgres.vectors import open_vectors

_PAGE = 5_000


def report_worker(
    connection: Connection, worker: str, processor: str, detail: str | None, period: timedelta
) -> None:
    """It stands for `period`. None withdraws it."""
    if detail is None:
        connection.execute(queries("faults")["withdraw"], (worker,))
    else:
        given = {"worker": worker, "processor": processor, "detail": detail, "period": period}
        connection.execute(queries("faults")["report"], given)


def read_reported(connection: Connection) -> dict[str, str]:
    """By processor."""
    return dict(connection.execute(queries("faults")["reported"]).fetchall())


def end_frozen(connection: Connection, after: timedelta) -> int:
    """Postgres ends a session that idles in a transaction, but not one whose client froze in a COPY or in a
    pipeline of statements. Gives how many it has ended."""
    [(count,)] = connection.execute(queries("faults")["end_frozen"], (after,))
    return int(count)


def note_damage(connection: Connection, subject_id: str) -> None:
    connection.execute(queries("faults")["note"], ("damaged", array([subject_id])))


def read_damaged(connection: Connection) -> dict[str, str]:
    """The tenant of each subject, in the order of their ids."""
    return dict(connection.execute(queries("faults")["damaged"]).fetchall())


def clear_damage(connection: Connection, subject_ids: Iterable[str]) -> None:
    connection.execute(queries("faults")["clear_damage"], (array(subject_ids),))


def note_refill(connection: Connection, subject_ids: Iterable[str]) -> None:
    """Milvus has lost these subjects' rows of the active space."""
    connection.execute(queries("faults")["note"], ("refill", array(subject_ids)))


def count_refilling(connection: Connection) -> int:
    [(count,)] = connection.execute(queries("faults")["refilling"])
    return int(count)


def is_refilling(connection: Connection, subject_id: str, space: EmbeddingSpace) -> bool:
    [(found,)] = connection.execute(queries("faults")["is_refilling"], (subject_id, space.milvus_follower))
    return bool(found)


def tidy(connection: Connection) -> None:
    """Forgets the refills that are over, and the subjects that are erased."""
    connection.execute(queries("faults")["tidy"])


def any_written(connection: Connection, space: EmbeddingSpace) -> bool:
    """Whether the Milvus sink believes that Milvus has anything of this space."""
    [(found,)] = connection.execute(queries("faults")["any_written"], (space.milvus_follower,))
    return bool(found)


def drop_damaged_vectors(connection: Connection, subject: Subject, space: EmbeddingSpace) -> int:
    sql, after, damaged = queries("faults"), -1, []
    while page := connection.execute(sql["sealed_vectors"], (subject.id, space.id, after, _PAGE)).fetchall():
        for after, sealed in page:
            try:
                open_vectors(subject, space, [(after, sealed)])
            except BrokenSeal:
                damaged.append(after)
    connection.execute(sql["drop_vectors"], (subject.id, space.id, array(damaged)))
    return len(damaged)
