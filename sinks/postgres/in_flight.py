"""Writes that are on their way out of Postgres, which an erasure waits for.

A writer takes an advisory lock before it reads what it will write, and releases it afterwards. An erasure
first deletes its rows from Postgres, and then waits for the locks that exist at that moment: a later writer
finds nothing. A killed worker's locks end with its connection, and a paused worker keeps them.
"""

import secrets
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.network import before_each_send
from mnemolog.sinks.postgres.database import Database, array, queries
from mnemolog.sinks.postgres.subjects import SubjectRow

# The destination of text that leaves mnemolog: for a remote model, or in an export. Others are sinks' names.
OUTBOUND = "outbound"
# A write for more subjects takes one lock that stands for all, since Postgres's table of locks is small.
_MOST_LOCKS = 64
_EVERY_SUBJECT = "*"
_FOR_GOOD_SECONDS = 1e9


class TextDeleted(ServiceUnavailable):
    """What was about to be sent may have been deleted since it was read. Read it again."""


class InFlight:
    """Safe to share between threads. All of a process's locks are on one connection."""

    def __init__(self, postgres_url: str) -> None:
        self._database = Database(postgres_url, size=1, lifetime=_FOR_GOOD_SECONDS)
        # Waiting for the pool could time out, and a lock would then never be released.
        self._turn = threading.Lock()

    @contextmanager
    def writing(self, destination: str, subject_ids: Collection[str]) -> Iterator[int]:
        """Read the data inside the block. Gives the id of the Postgres session that has the lock."""
        ids = subject_ids if len(subject_ids) <= _MOST_LOCKS else [_EVERY_SUBJECT]
        lock = secrets.randbits(31), array(_keys(destination, ids))
        try:
            session = self._take(lock)
        except ServiceUnavailable:  # the one connection may have idled through a restart of Postgres
            session = self._take(lock)
        try:
            yield session
        finally:
            self._release(lock)

    @contextmanager
    def leaving(self, read_after: Collection[SubjectRow]) -> Iterator[Callable[[], None]]:
        """For text that was read after these rows were, and now leaves mnemolog. Raises `TextDeleted` if an
        erasure or a deletion has come since, and gives that check."""
        ids = [row.id for row in read_after]
        parameters = array(ids), array(row.log_position for row in read_after)

        def check() -> None:
            with self._turn, self._database.connection() as connection:
                [(now, deleted)] = connection.execute(queries("in_flight")["deleted_since"], parameters)
            if deleted:
                raise TextDeleted("Something of this user's was deleted meanwhile; try again.")
            if now != session:
                raise ServiceUnavailable("The connection to Postgres was lost; try again.")

        with self.writing(OUTBOUND, ids) as session:
            check()
            yield check

    @contextmanager
    def to_model(self, read_after: Collection[SubjectRow]) -> Iterator[None]:
        """As `leaving`, and checks again before each request that a model's client makes inside the block."""
        with self.leaving(read_after) as check, before_each_send(check):
            yield

    def locks(self, destination: str, subject_ids: Iterable[str]) -> set[int]:
        """The numbers of the writes that are in flight now, in any process."""
        keys = _keys(destination, [*subject_ids, _EVERY_SUBJECT])
        with self._turn, self._database.connection() as connection:
            return {
                number for key, number in connection.execute(queries("in_flight")["taken"]) if key in keys
            }

    def close(self) -> None:
        self._database.close()

    def _take(self, lock: tuple[int, str]) -> int:
        with self._turn, self._database.connection() as connection:
            [(session, _)] = connection.execute(queries("in_flight")["take"], lock)
        return int(session)

    def _release(self, lock: tuple[int, str]) -> None:
        """A connection that fails has lost its locks with it."""
        with suppress(ServiceUnavailable), self._turn, self._database.connection() as connection:
            connection.execute(queries("in_flight")["release"], lock)


def _keys(destination: str, subject_ids: Iterable[str]) -> set[int]:
    return {zlib.crc32(f"{destination}/{id}".encode()) >> 1 for id in subject_ids}
