"""The subjects that wait their turn at the embedder. Any worker may take any of them."""

from collections.abc import Collection, Iterable
from datetime import timedelta

from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.spaces import EmbeddingSpace

_CLAIM = timedelta(seconds=15)


def unqueued(connection: Connection, space: EmbeddingSpace, ids: Iterable[str]) -> dict[str, int]:
    """The embed cursors of those of these subjects that are not in the queue."""
    parameters = {"subjects": list(ids), "space": space.id, "follower": space.embed_follower}
    return dict(connection.execute(queries("embed_queue")["unqueued"], parameters).fetchall())


def enqueue(connection: Connection, space: EmbeddingSpace, ids: Collection[str]) -> None:
    if ids:
        connection.execute(queries("embed_queue")["enqueue"], {"subjects": sorted(ids), "space": space.id})


def claim(connection: Connection, space: EmbeddingSpace) -> str | None:
    """The subject that has waited longest. Other workers skip it for a while."""
    found = connection.execute(queries("embed_queue")["claim"], {"space": space.id, "period": _CLAIM})
    return next((id for (id,) in found), None)


def dequeue(connection: Connection, space: EmbeddingSpace, subject_id: str) -> None:
    connection.execute(queries("embed_queue")["dequeue"], {"subject": subject_id, "space": space.id})
