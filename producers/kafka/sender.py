"""The thread that seals what is waiting for each user, and sends it to Kafka."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException

from mnemolog.producers.http.base import log
from mnemolog.producers.kafka.buffer import Buffer, Queued, User
from mnemolog.producers.kafka.config import for_brokers
from mnemolog.producers.kafka.fatal import is_fatal
from mnemolog.producers.kafka.leases import Grant, LeaseKeeper
from mnemolog.producers.kafka.revocation import RevocationCheck
from mnemolog.schemas.envelope import MAX_ENVELOPE_BYTES, MAX_ENVELOPE_ENTRIES, entry, pack
from mnemolog.schemas.errors import (
    MnemologError,
    NotAuthenticated,
    NotPermitted,
    RequestTooLarge,
    SetupRequired,
)
from mnemolog.schemas.lease import KafkaLogin, Leases

POLL_SECONDS = 0.005
RETRY_SECONDS = 0.25
LOG_EVERY_SECONDS = 30.0
# How the client's `poll` and `flush` tell of a fatal error, as when a broker has lost its data.
_CLIENT_FAULTS = (KafkaException, SystemError)
# What no retry will mend.
_FINAL: dict[int, type[MnemologError]] = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: NotPermitted,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: NotPermitted,
    KafkaError.MSG_SIZE_TOO_LARGE: RequestTooLarge,
    KafkaError.RECORD_LIST_TOO_LARGE: RequestTooLarge,
    KafkaError._INVALID_ARG: SetupRequired,
}


class Sender:
    """A user has one record in flight at most. So a retry cannot change their order, and whatever they
    emit in the meantime travels in one envelope."""

    def __init__(
        self,
        buffer: Buffer,
        fetch: Callable[[list[User]], Leases],
        check_key: Callable[[float], object],
        config: dict[str, Any],
    ) -> None:
        self.buffer = buffer
        self.leases = LeaseKeeper(fetch, self._answered, self.delayed)
        self.revocation = RevocationCheck(check_key, self._key_refused)
        self.cause: str | None = None  # of the latest delay, until an event gets through
        self.erasing = threading.Lock()
        self._config = config
        self._ready: queue.SimpleQueue[tuple[User, MnemologError | None]] = queue.SimpleQueue()
        self._in_flight: set[User] = set()
        self._later: set[User] = set()
        self._retry_at = 0.0
        self._kafka: confluent_kafka.Producer | None = None
        self._brokers: tuple[str, KafkaLogin | None] | None = None
        self._broken = False
        self._stopped = False
        self._logged: dict[str, float] = {}
        self._thread = self._start(self._run, "mnemolog-sender")
        self._start(self.leases.run, "mnemolog-leases")
        self._start(self.revocation.run, "mnemolog-revocation")

    def offer(self, queued: Queued) -> bool:
        first = self.buffer.add(queued)
        if first:
            self._ready.put((queued.user_id, None))
        return first is not None

    def stop(self) -> None:
        self._stopped = True
        self.leases.stop()
        self.revocation.stop()
        self._ready.put((None, None))
        self._thread.join(2.0)

    def delayed(self, cause: str) -> None:
        self.cause = cause
        self.warn("events are waiting", cause)

    def warn(self, what: str, cause: object) -> None:
        """An outage must not flood the agent's log."""
        now = time.monotonic()
        if now >= self._logged.get(what, 0.0):
            self._logged[what] = now + LOG_EVERY_SECONDS
            log.warning("mnemolog: %s: %s", what, cause)

    def _start(self, work: Callable[[], None], name: str) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                # Nothing would ever send what is queued, so its callers are told now.
                self.buffer.closed = True
                for user in self.buffer.users():
                    self._fail(user, None, MnemologError(f"{name} stopped on a {type(error).__name__}"))
                raise

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    def _answered(self, user: User, error: MnemologError | None) -> None:
        self._ready.put((user, error))

    def _key_refused(self, error: NotAuthenticated, late: list[Queued]) -> None:
        self.leases.drop_all()
        for queued in late:
            if not queued.erased:
                self.buffer.give_up(queued, error)
        if late:
            self.warn("events were not delivered", error)

    def _run(self) -> None:
        while not self._stopped:
            for user, error in self._next_users():
                # A user with a record in flight comes round again with its report.
                if user not in self._in_flight:
                    self._fail(user, None, error) if error else self._send(user)
            try:
                if self._kafka is not None:
                    self._kafka.poll(POLL_SECONDS if self._in_flight and self._ready.empty() else 0)
            except _CLIENT_FAULTS as error:
                self.delayed(f"Kafka: {error}")
                self._broken = True
            if self._broken:
                self._disconnect()
        self._disconnect()

    def _next_users(self) -> list[tuple[User, MnemologError | None]]:
        users = []
        try:
            users.append(self._ready.get(block=not self._in_flight, timeout=RETRY_SECONDS))
            users += [self._ready.get_nowait() for _ in range(self._ready.qsize())]
        except queue.Empty:
            pass
        if self._later and time.monotonic() >= self._retry_at:
            users += [(user, None) for user in self._later]
            self._later.clear()
        return users

    def _send(self, user: User) -> None:
        # Under the lock, so that no event is taken before its erasure and given a lease after it.
        with self.erasing:
            self.buffer.drop_erased(user)
            waiting = self.buffer.head(user, MAX_ENVELOPE_ENTRIES, MAX_ENVELOPE_BYTES)
            if not waiting or (grant := self.leases.get(user)) is None:
                return
        entries = (
            entry(queued.encoded, datetime.fromtimestamp(queued.emitted_at, UTC)) for queued in waiting
        )
        packed = next(pack(grant.lease, entries))
        record, events = packed.record, waiting[: packed.count]
        report = partial(self._reported, events, grant.lease.subject)
        # A record has one parent: that of its first traced event.
        if parent := next(filter(None, (queued.traceparent for queued in events)), None):
            record.headers.append(("traceparent", parent))
        try:
            kafka = self._connect(grant)
            kafka.produce(grant.topic, record.value, record.key, headers=record.headers, on_delivery=report)
        except BufferError:
            self._retry(user)
        except KafkaException as error:
            report(error.args[0], None)
        else:
            self._in_flight.add(user)

    def _reported(self, events: list[Queued], subject: str, error: KafkaError | None, sent: Any) -> None:
        user, count = events[0].user_id, len(events)
        self._in_flight.discard(user)
        if error is None:
            self.cause = None
            self.revocation.add(events, sent.partition(), sent.offset())
            if self.buffer.settle(user, count, subject):
                self._ready.put((user, None))
        elif kind := _FINAL.get(error.code()):
            self._fail(user, count, kind(f"Kafka refused the events: {error.str()}"))
        else:
            # The record may have arrived, but event ids make a second copy harmless. A new lease
            # names the brokers again, in case they have moved.
            self._troubled(error)
            self.leases.drop(user)
            self._retry(user)

    def _fail(self, user: User, count: int | None, error: MnemologError) -> None:
        self.warn("events were not delivered", error)
        if self.buffer.settle(user, count, error):
            self._ready.put((user, None))

    def _retry(self, user: User) -> None:
        if not self._later:
            self._retry_at = time.monotonic() + RETRY_SECONDS
        self._later.add(user)

    def _troubled(self, error: KafkaError) -> None:
        self._broken |= is_fatal(error)
        vague = error.code() in (KafkaError._ALL_BROKERS_DOWN, KafkaError._MSG_TIMED_OUT)
        if len(self.buffer) and not self._stopped and not (vague and self.cause):
            self.delayed(f"Kafka: {error.str()}")

    def _connect(self, grant: Grant) -> confluent_kafka.Producer:
        brokers = self._config.get("bootstrap.servers", grant.servers), grant.login
        if self._kafka is None or brokers != self._brokers:
            self._disconnect()
            ours = {"logger": logging.getLogger("mnemolog.kafka"), "error_cb": self._troubled}
            self._kafka = confluent_kafka.Producer(
                ours | for_brokers(self._config, grant.servers, grant.login)
            )
            self._brokers = brokers
        return self._kafka

    def _disconnect(self) -> None:
        """Records in flight are reported as purged, and so go back to their queues."""
        if self._kafka is not None:
            with suppress(*_CLIENT_FAULTS):
                self._kafka.purge()
                self._kafka.flush(0.5)
            self._kafka = None
            for user in self.buffer.users():
                self._retry(user)
        self._in_flight.clear()
        self._broken = False
