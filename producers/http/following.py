"""Reads the feed's server-sent events, and decides when to connect again. No I/O."""

import logging
from collections.abc import Iterator

from mnemolog.producers.http.plan import Reply, Send
from mnemolog.producers.http.retry import Attempts, error_of
from mnemolog.schemas.errors import MnemologError, RateLimited, ServiceUnavailable
from mnemolog.schemas.fields import parse
from mnemolog.schemas.network import backoff
from mnemolog.schemas.portability import EVENT_STREAM, Changed, ChangesQuery

# The service sends a comment every five seconds.
SILENCE_SECONDS = 30.0

log = logging.getLogger("mnemolog")


class Follower:
    def __init__(self, cursor: str | None, timeout: float, retries: int) -> None:
        self._cursor = parse(ChangesQuery, {"cursor": cursor}).cursor
        self._first: Attempts | None = Attempts(timeout, retries, repeatable=True)
        self._failures = 0
        self._unread = b""

    def request(self) -> Send:
        """For a new connection. An event that the last one cut short will come again."""
        self._unread = b""
        resuming = {"last-event-id": self._cursor} if self._cursor else {}
        return Send("GET", "/v1/changes", headers={"accept": EVENT_STREAM} | resuming)

    def read(self, piece: bytes) -> Iterator[Changed]:
        self._first = None
        *events, self._unread = (self._unread + piece).split(b"\n\n")
        for event in events:
            fields = dict(line.partition(b": ")[::2] for line in event.split(b"\n"))
            if b"data" not in fields:
                continue
            if fields.get(b"event") == b"problem" and (error := error_of(Reply(503, {}, fields[b"data"]))):
                raise error
            change = Reply(200, {}, fields[b"data"]).read(Changed)
            self._cursor, self._failures = change.cursor, 0
            yield change

    def pause_after(self, error: MnemologError | None) -> float:
        """The seconds until the next connection. None stands for a stream that the service closed.

        It raises what waiting will not mend. Until a first stream has opened, that is as for any call.
        """
        error = error or ServiceUnavailable("the service closed the stream")
        if self._first is not None:
            return self._first.pause_after(error) or 0.0
        if not isinstance(error, ServiceUnavailable | RateLimited):
            raise error
        self._failures += 1
        log.warning("mnemolog: following changes will go on: %s", error)
        return max(backoff(self._failures), getattr(error, "retry_after", 0.0))
