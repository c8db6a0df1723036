"""The producer: events straight onto Kafka, with no wait on the agent's thread."""

import atexit
import multiprocessing.util
import os
import ssl
import threading
import time
from collections.abc import Mapping
from typing import Any, Self, Unpack

from mnemolog.producers.arguments import EventFields, encode_event
from mnemolog.producers.http.base import log
from mnemolog.producers.http.client import Client
from mnemolog.producers.http.plan import Plan, Send
from mnemolog.producers.http.transport import traceparent
from mnemolog.producers.kafka.buffer import Buffer, Queued, User
from mnemolog.producers.kafka.config import kafka_config
from mnemolog.producers.kafka.delivery import NO_ANSWER, Delivery, NotDelivered, Undelivered
from mnemolog.producers.kafka.sender import Sender
from mnemolog.schemas.erasure import Erasure, ErasureRequest
from mnemolog.schemas.errors import BufferFull, InvalidRequest, ServiceUnavailable
from mnemolog.schemas.event import new_id
from mnemolog.schemas.fields import parse
from mnemolog.schemas.lease import Leases


class Producer:
    """Writes events to Kafka in the background, in each user's order. It is safe to share between threads.

    It finds the service, which leases it write keys, as `Client` does. It holds up to `max_events` and
    `max_bytes` until Kafka acknowledges them, through any outage. Beyond that `emit` raises `BufferFull`
    or, with `fail_open`, drops the event and reports it. `timeout` bounds each request to the service, and
    the wait in `flush` and `close`. `kafka` adds settings of confluent-kafka, such as TLS and SASL.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 30.0,
        fail_open: bool = False,
        max_events: int = 100_000,
        max_bytes: int = 64 * 1024 * 1024,
        kafka: Mapping[str, Any] | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        if max_events < 1 or max_bytes < 1:
            raise InvalidRequest("max_events and max_bytes must be 1 or more")
        self._client = Client(url, api_key, timeout=timeout, retries=1, fail_open=fail_open, tls=tls)
        self._bounds = (max_events, max_bytes)
        self._config = kafka_config(kafka, os.environ)
        self._closed = False
        self._starting: dict[int, threading.Lock] = {}
        self._senders: dict[int, Sender] = {}
        self._sender()
        atexit.register(self._at_exit)

    @property
    def pending(self) -> int:
        """How many events Kafka has not acknowledged yet."""
        return len(self._sender().buffer)

    @property
    def dropped(self) -> int:
        """How many events were given up, in all."""
        return self._sender().buffer.dropped

    def emit(self, text: str | None = None, **fields: Unpack[EventFields]) -> Delivery:
        """Validate an event and queue it. This never waits on the network."""
        now = time.time()
        id, user_id, encoded = encode_event({"text": text, **fields}, now)
        queued, sender = Queued(id, user_id, encoded, now, traceparent()), self._sender()
        if not sender.offer(queued):
            if sender.buffer.closed:
                raise InvalidRequest("the producer is closed: make a new one")
            cause = sender.cause or "call flush(), or emit more slowly"
            error = BufferFull(f"the buffer is full, with {len(sender.buffer)} events: {cause}")
            if not self._client.fail_open:
                raise error
            sender.buffer.give_up(queued, error)
            sender.warn("events are being dropped", error)
        return Delivery(queued, sender, self._client)

    def flush(self, timeout: float | None = None) -> list[Undelivered]:
        """Wait for the events emitted so far, and give those that are not safe.

        That is, Kafka has not acknowledged them, or the API key was revoked before they reached it.
        One that was given up is reported once; one that is still being tried, each time.
        """
        sender = self._sender()
        newest = self._wait(sender, timeout)
        return [Undelivered.of(queued, sender.cause) for queued in sender.buffer.report(newest)]

    def erase(
        self, *, user_id: str, reference: str | None = None, wait: bool = True, timeout: float = 60.0
    ) -> Erasure:
        """Erase a user, as `Client.erase` does, and drop the events that are still queued for them.

        It waits neither for those events nor for Kafka. If the request fails, nothing is dropped.
        """
        parse(ErasureRequest, {"scope": "user", "user_id": user_id, "reference": reference})
        sender, reference = self._sender(), reference or new_id()
        emitted = sender.buffer.added
        with sender.leases.withheld(user_id, self._client.timeout):
            erasure = self._client.erase(user_id=user_id, reference=reference, wait=False)
            with sender.erasing:
                sender.revocation.forget(user_id)
                sender.buffer.erase(user_id, emitted)
        # The same reference names the same erasure, even if the user has come back meanwhile.
        return self._client.erase(user_id=user_id, reference=reference, timeout=timeout) if wait else erasure

    def close(self, timeout: float | None = None) -> None:
        """Flush and stop. Raises `NotDelivered` with what is left or, in fail-open mode, logs it."""
        self._close(timeout, quietly=self._client.fail_open)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        # An error that is already on its way out must not be masked, nor Ctrl-C kept waiting.
        timeout = min(self._client.timeout, 2.0) if kind is KeyboardInterrupt else None
        self._close(timeout, quietly=self._client.fail_open or kind is not None)

    def _wait(self, sender: Sender, timeout: float | None) -> list[Queued]:
        """Wait for each user's newest event, and give those."""
        seconds = self._client.timeout if timeout is None else timeout
        deadline, newest = time.monotonic() + seconds, sender.buffer.newest()
        sender.buffer.wait(newest, seconds)
        sender.revocation.check_new(deadline - time.monotonic())
        return newest

    def _at_exit(self) -> None:
        self._close(min(self._client.timeout, 10.0), quietly=True)

    def _close(self, timeout: float | None, quietly: bool) -> None:
        closed, self._closed = self._closed, True
        sender = self._senders.get(os.getpid())
        if closed or sender is None:
            return
        atexit.unregister(self._at_exit)
        buffer = sender.buffer
        buffer.closed = True
        try:
            self._wait(sender, timeout)
        except BaseException:
            quietly = True
            raise
        finally:
            cause = ServiceUnavailable(f"the producer closed first ({sender.cause or NO_ANSWER})")
            sender.stop()
            self._client.close()
            for user in buffer.users():
                buffer.settle(user, None, cause)
            left = NotDelivered([Undelivered.of(queued, None) for queued in buffer.report([])])
            if left.undelivered and quietly:
                log.error("mnemolog: %s", left)
        if left.undelivered and not quietly:
            raise left

    def _sender(self) -> Sender:
        """This process's. A forked child starts its own, and leaves what it inherited to the parent."""
        pid = os.getpid()
        if (sender := self._senders.get(pid)) is not None:
            return sender
        with self._starting.setdefault(pid, threading.Lock()):
            if pid not in self._senders:
                if self._closed:
                    raise InvalidRequest("the producer is closed: make a new one")
                sender = Sender(Buffer(*self._bounds), self._lease, self._check_key, self._config)
                self._senders[pid] = sender
                if multiprocessing.parent_process() is not None:
                    # multiprocessing's workers leave without running `atexit`.
                    multiprocessing.util.Finalize(None, self._at_exit, exitpriority=10)
            return self._senders[pid]

    def _lease(self, users: list[User]) -> Leases:
        def plan() -> Plan[Leases]:
            return (yield Send("POST", "/v1/leases", body={"user_ids": users})).read(Leases)

        return self._client._run(plan())

    def _check_key(self, timeout: float) -> None:
        def plan() -> Plan[None]:
            yield Send("GET", "/v1/me", {"fresh": True}, timeout=timeout)

        self._client._run(plan())
