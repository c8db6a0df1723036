"""The subjects that wait their turn at the embedder. Any worker may take any of them."""

from collections.abc import Collection, Iterable
from datetime import timedelta

from mnemolog.sinks.postgres.database import Connection, array, queries
from mnemolog.sinks.postgres.spaces import EmbeddingSpace

_CLAIM = timedelta(seconds=15)


def unqueued(connection: Connection, space: EmbeddingSpace, ids: Iterable[str]) -> dict[str, int]:
    """The embed cursors of those of these subjects that are not in the queue."""
    parameters = {"subjects": array(ids), "space": space.id, "follower": space.embed_follower}
    return dict(connection.execute(queries("embed_queue")["unqueued"], parameters).fetchall())


def enqueue(connection: Connection, space: EmbeddingSpace, ids: Collection[str]) -> None:
    if ids:
        connection.execute(queries("embed_queue")["enqueue"], {"subjects": sorted(ids), "space": space.id})


def claim(connection: Connection, space: EmbeddingSpace, room: int) -> list[str]:
    """The subject that has waited longest, and the next ones while all have at most `room` changes to go.
    Other workers skip them for a while."""
    parameters = {"space": space.id, "follower": space.embed_follower, "room": room, "period": _CLAIM}
    return [id for (id,) in connection.execute(queries("embed_queue")["claim"], parameters)]


def dequeue(connection: Connection, space: EmbeddingSpace, ids: Collection[str]) -> None:
    if ids:
        connection.execute(queries("embed_queue")["dequeue"], {"subjects": array(ids), "space": space.id})
