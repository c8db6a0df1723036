"""The write keys that a producer holds, and the thread that fetches them in batches."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from mnemolog.producers.http.base import OUTAGES
from mnemolog.producers.kafka.buffer import User
from mnemolog.schemas.errors import InvalidRequest, MnemologError, NotPermitted, ServiceUnavailable
from mnemolog.schemas.lease import KafkaLogin, Lease, Leases
from mnemolog.schemas.network import backoff

BATCH = 500
# A lease that is in use is renewed when this share of its time has passed, so that no event waits for it.
RENEW_AT = 0.75


@dataclass(frozen=True, slots=True)
class Grant:
    lease: Lease
    servers: str
    login: KafkaLogin | None
    topic: str
    renew_at: float
    expires_at: float


class LeaseKeeper:
    """`answered` is told of each user who was asked for, with the error if the lease is refused for good."""

    clock = staticmethod(time.monotonic)

    def __init__(
        self,
        fetch: Callable[[list[User]], Leases],
        answered: Callable[[User, MnemologError | None], None],
        delayed: Callable[[str], None],
    ) -> None:
        self._fetch = fetch
        self._answered = answered
        self._delayed = delayed
        self._changed = threading.Condition()
        self._grants: dict[User, Grant] = {}
        self._expiries: deque[tuple[float, User]] = deque()
        self._wanted: dict[User, None] = {}  # a set that keeps its order
        self._dropped: set[User] = set()  # since the current request began
        self._asking: list[User] = []
        self._withheld: list[User] = []
        self._stopped = threading.Event()

    def get(self, user: User) -> Grant | None:
        """A user's lease if one is held. One that is missing or ageing is asked for."""
        grant, now = self._grants.get(user), self.clock()
        if grant is None or now >= grant.renew_at:
            with self._changed:
                if user not in self._withheld:
                    self._wanted[user] = None
                    self._changed.notify_all()
        return grant if grant and now < grant.expires_at else None

    def drop(self, user: User) -> None:
        """Also voids an answer that is on its way, which may name a subject that has since been erased."""
        with self._changed:
            self._grants.pop(user, None)
            self._dropped.add(user)

    def drop_all(self) -> None:
        with self._changed:
            self._grants.clear()

    @contextmanager
    def withheld(self, user: User, timeout: float) -> Iterator[None]:
        """No lease is held or asked for within this. One that crossed an erasure would make a new subject."""
        with self._changed:
            self._withheld.append(user)
            self._wanted.pop(user, None)
        try:
            with self._changed:
                self.drop(user)
                self._changed.wait_for(lambda: user not in self._asking, timeout)
            yield
        finally:
            with self._changed:
                self._withheld.remove(user)
            self._answered(user, None)

    def stop(self) -> None:
        with self._changed:
            self._stopped.set()
            self._grants.clear()
            self._changed.notify_all()

    def run(self) -> None:
        failures = 0
        while users := self._next_batch():
            try:
                self._lease(users)
                failures, pause = 0, 0.0
            except OUTAGES as error:
                failures += 1
                self._delayed(f"no lease: {error}")
                pause = max(backoff(failures, most=1.0), getattr(error, "retry_after", 0.0))
            with self._changed:
                self._asking = []
                self._changed.notify_all()
            self._stopped.wait(pause)

    def _next_batch(self) -> list[User]:
        """Blocks until leases are wanted, and forgets the keys that expire meanwhile. Empty once stopped."""
        with self._changed:
            while not self._stopped.is_set():
                now = self.clock()
                while self._expiries and self._expiries[0][0] <= now:
                    _, user = self._expiries.popleft()
                    if (grant := self._grants.get(user)) and grant.expires_at <= now:
                        del self._grants[user]
                if self._wanted:
                    self._dropped.clear()
                    self._asking = list(islice(self._wanted, BATCH))
                    return self._asking
                self._changed.wait(self._expiries[0][0] - now if self._expiries else None)
            return []

    def _lease(self, users: list[User]) -> None:
        asked_at = self.clock()
        try:
            answer = self._fetch(users)
        except OUTAGES:
            raise
        except MnemologError as error:
            if len(users) > 1 and isinstance(error, NotPermitted | InvalidRequest):
                # A key may be limited to one user, whose events must not fail with the others'.
                self._lease(users[: len(users) // 2])
                self._lease(users[len(users) // 2 :])
                return
            for user in users:
                with self._changed:
                    self._wanted.pop(user, None)
                    self._grants.pop(user, None)
                self._answered(user, error)
            return
        if len(answer.leases) != len(users):
            raise ServiceUnavailable(f"the service gave {len(answer.leases)} leases for {len(users)} users")
        renew_at, expires_at = asked_at + answer.expires_in * RENEW_AT, asked_at + answer.expires_in
        with self._changed:
            for user, lease in zip(users, answer.leases, strict=True):
                if user not in self._dropped and not self._stopped.is_set():
                    self._grants[user] = Grant(
                        lease,
                        answer.bootstrap_servers,
                        answer.kafka_login,
                        answer.topic,
                        renew_at,
                        expires_at,
                    )
                    self._expiries.append((expires_at, user))
                self._wanted.pop(user, None)
        for user in users:
            self._answered(user, None)
