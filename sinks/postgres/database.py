"""The connections to Postgres: the pool, the listener for commits, and the named queries in `queries/`."""

import logging
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any, Self

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.pq import Format
from psycopg_pool import ConnectionPool

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks import metrics

Connection = psycopg.Connection[tuple[Any, ...]]

FROZEN_SECONDS = 20
# Every query goes by an index. A plan is kept for the connection's life, so it must not be one
# that suits only the empty tables of a first start. A paused worker must not keep its row locks for good,
# nor a host that is gone its advisory locks.
_SESSION = f"""
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off; SET timezone = 'UTC';
    SET idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s'; SET application_name = 'mnemolog';
    SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10
"""

_CHANNEL = "mnemolog_decided"  # as in `save_offsets`
_PAUSE_SECONDS = 0.5

logger = logging.getLogger(__name__)


@cache
def queries(name: str) -> dict[str, bytes]:
    """The statements of `queries/NAME.sql`, each under its `-- name:` line."""
    text = files(__package__).joinpath("queries", f"{name}.sql").read_text(encoding="utf-8")
    parts = re.split(r"^-- name: (\w+)$", text, flags=re.MULTILINE)
    return {query: body.strip().encode() for query, body in zip(parts[1::2], parts[2::2], strict=True)}


def array(items: Iterable[int | str | bytes]) -> str:
    """Numbers, hex ids or hashes as a literal. psycopg adapts a list an item at a time, in Python."""
    return (
        "{"
        + ",".join([rf"\\x{each.hex()}" if isinstance(each, bytes) else str(each) for each in items])
        + "}"
    )


class Database:
    """Connects on first use. Ids go in and come out as 32 hex digits."""

    def __init__(self, url: str, size: int = 8, wait: float = 3.0, lifetime: float = 3600.0) -> None:
        self.url = url
        self.commits = CommitListener(url)
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            url,
            min_size=1,
            max_size=size,
            max_lifetime=lifetime,
            max_idle=30,  # each takes some 7 MB in Postgres
            open=False,
            timeout=wait,
            # The pool's back-off doubles without end; giving up lets the next caller try at once.
            reconnect_timeout=wait,
            configure=_configure,
            kwargs={"autocommit": True, "prepare_threshold": 0, "connect_timeout": 5},
        )

    @contextmanager
    def connection(self, wait: float | None = None) -> Iterator[Connection]:
        """A connection on which each statement commits by itself."""
        if self._pool.closed:
            self._pool.open()
        try:
            with self._pool.connection(wait) as connection:
                yield connection
        except psycopg.errors.ProgramLimitExceeded:
            raise  # an OperationalError that no retry will mend
        except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout) as error:
            # After a restart every idle connection is dead too; drop them now, not one call at a time.
            self._pool.check()
            raise ServiceUnavailable(
                f"Postgres is unavailable ({type(error).__name__}); retry later."
            ) from error

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.connection() as connection, connection.transaction():
            yield connection

    def close(self) -> None:
        self.commits.close()
        self._pool.close()


class _TimedCursor(psycopg.Cursor[tuple[Any, ...]]):
    def execute(self, *args: Any, **options: Any) -> Self:
        started = time.monotonic()
        try:
            return super().execute(*args, **options)
        finally:
            if time.monotonic() - started > metrics.SLOW_QUERY_SECONDS:
                metrics.slow_queries.inc()


class _HexLoader(Loader):
    def load(self, data: Buffer) -> str:
        return bytes(data).replace(b"-", b"").decode()


class _HexBinaryLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return data.hex()


class _HexBinaryDumper(Dumper):
    format = Format.BINARY
    oid = psycopg.postgres.types["uuid"].oid

    def dump(self, obj: str) -> bytes:
        return bytes.fromhex(obj)


def _configure(connection: Connection) -> None:
    connection.cursor_factory = _TimedCursor
    connection.adapters.register_loader("uuid", _HexLoader)
    connection.adapters.register_loader("uuid", _HexBinaryLoader)
    connection.adapters.register_dumper(None, _HexBinaryDumper)  # by type only: for COPY
    connection.execute(_SESSION, prepare=False)


class CommitListener:
    """Wakes whoever waits for a subject's events to be decided.

    It connects on first use. A notice can be missed, so waiters must also look at intervals.
    """

    def __init__(self, postgres_url: str) -> None:
        self._url = postgres_url
        self._waiters: defaultdict[str, set[Callable[[str], object]]] = defaultdict(set)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._listen, name="commit-listener", daemon=True)

    @contextmanager
    def watching(self, subject_ids: Iterable[str], wake: Callable[[str], object]) -> Iterator[None]:
        """`wake` is given each notice on the listener's thread, and must not block."""
        ids = set(subject_ids)
        with self._lock:
            if self._thread.ident is None:
                self._thread.start()
            for id in ids:
                self._waiters[id].add(wake)
        try:
            yield
        finally:
            with self._lock:
                for id in ids:
                    self._waiters[id].discard(wake)
                    if not self._waiters[id]:
                        del self._waiters[id]

    def close(self) -> None:
        self._closed.set()

    def _listen(self) -> None:
        while not self._closed.is_set():
            try:
                with psycopg.connect(self._url, autocommit=True, connect_timeout=5) as connection:
                    connection.execute(f"LISTEN {_CHANNEL}")
                    while not self._closed.is_set():
                        for notice in connection.notifies(timeout=_PAUSE_SECONDS):
                            self._wake(notice.payload)
            except psycopg.OperationalError as error:
                logger.debug("Postgres is unavailable (%s); listening again soon", type(error).__name__)
                self._closed.wait(_PAUSE_SECONDS)

    def _wake(self, notice: str) -> None:
        with self._lock:
            for wake in self._waiters.get(notice.partition(" ")[0], ()):
                wake(notice)
