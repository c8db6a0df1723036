"""The embedding spaces: one for each model that has vectors stored."""

import time
from dataclasses import dataclass

from mnemolog.sinks.postgres.database import Connection, Database, queries

REFRESH_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class EmbeddingSpace:
    id: int
    model: str
    url: str | None
    width: int
    active: bool

    @property
    def embed_follower(self) -> str:
        return f"embed/{self.id}"

    @property
    def milvus_follower(self) -> str:
        return f"milvus/{self.id}"

    def mismatch(self, configured: str) -> str:
        return (
            f"The settings name the embedder {configured}, but the stored vectors are by {self.model}, "
            f"which stays in use. To change over, run `mnemolog reembed {configured}`."
        )


def read_spaces(connection: Connection) -> list[EmbeddingSpace]:
    """The active one first."""
    return [EmbeddingSpace(*row) for row in connection.execute(queries("vectors")["spaces"])]


def add_space(connection: Connection, model: str, url: str | None, width: int) -> None:
    with connection.transaction():
        connection.execute("LOCK spaces IN SHARE ROW EXCLUSIVE MODE")
        connection.execute(queries("vectors")["add_space"], (model, url, width))


def activate_space(connection: Connection, space: EmbeddingSpace) -> None:
    connection.execute(queries("vectors")["activate_space"], (space.id,))


def drop_space(connection: Connection, space: EmbeddingSpace) -> None:
    connection.execute(queries("vectors")["drop_space"], {"space": space.id})


class Spaces:
    """A process's view of them, refreshed often enough for `reembed` to count on."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._spaces: list[EmbeddingSpace] = []
        self._until = 0.0

    def all(self, *, fresh: bool = False) -> list[EmbeddingSpace]:
        """The active one first. Empty until an embed worker has started once."""
        if fresh or time.monotonic() > self._until or not self._spaces:
            with self._database.connection() as connection:
                self._spaces = read_spaces(connection)
            self._until = time.monotonic() + REFRESH_SECONDS
        return self._spaces

    def active(self) -> EmbeddingSpace | None:
        return next(iter(self.all()), None)
