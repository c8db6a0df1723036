"""Wakes whoever waits for a subject's events to be decided."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import psycopg

_CHANNEL = "mnemolog_decided"  # as in `save_offsets`
_PAUSE_SECONDS = 0.5

logger = logging.getLogger(__name__)


class CommitListener:
    """Connects on first use. A notice can be missed, so waiters must also look at intervals."""

    def __init__(self, postgres_url: str) -> None:
        self._url = postgres_url
        self._waiters: defaultdict[str, set[Callable[[], object]]] = defaultdict(set)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._listen, name="commit-listener", daemon=True)

    @contextmanager
    def watching(self, subject_ids: Iterable[str], wake: Callable[[], object]) -> Iterator[None]:
        """`wake` is called on the listener's thread, and must not block."""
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

    def _wake(self, subject_id: str) -> None:
        with self._lock:
            for wake in self._waiters.get(subject_id, ()):
                wake()
