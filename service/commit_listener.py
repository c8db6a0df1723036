"""Wakes the requests that wait for a subject's events to be decided."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import psycopg

from mnemolog.sinks.postgres.subjects import DECIDED_CHANNEL

logger = logging.getLogger(__name__)


class Decisions:
    """A notice can be missed, so it only shortens a wait: waiters also look at intervals."""

    def __init__(self, postgres_url: str) -> None:
        self._url = postgres_url
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def watching(self, subject_ids: Iterable[str]) -> Iterator[asyncio.Event]:
        event, ids = asyncio.Event(), set(subject_ids)
        for id in ids:
            self._waiters[id].add(event)
        try:
            yield event
        finally:
            for id in ids:
                self._waiters[id].discard(event)
                if not self._waiters[id]:
                    del self._waiters[id]

    async def listen(self) -> None:
        """Until it is cancelled."""
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(self._url, autocommit=True) as connection:
                    await connection.execute(f"LISTEN {DECIDED_CHANNEL}")
                    async for notice in connection.notifies():
                        for event in self._waiters.get(notice.payload, ()):
                            event.set()
            except psycopg.OperationalError as error:
                logger.debug("Postgres is away (%s); listening again soon", type(error).__name__)
                await asyncio.sleep(0.5)
