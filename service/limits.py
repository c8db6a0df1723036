"""Each tenant's share of this process: its rates, and how many of its requests are worked on at once."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from mnemolog.schemas.errors import RateLimited, ServiceUnavailable
from mnemolog.schemas.fields import MAX_BATCH
from mnemolog.schemas.policy.limits import LimitsPolicy

BURST_SECONDS = 10
# A tenant's further requests queue with their bodies unread, so another's never wait behind more than these.
TURNS = 8
MAX_QUEUED = 1_000
# A request that lasts longer is waiting for something, and gives its turn to the next.
TURN_SECONDS = 0.5
_REFRESH_SECONDS = 1.0

_end_turn: ContextVar[Callable[[], None] | None] = ContextVar("end_turn", default=None)


def end_turn() -> None:
    """Called on the event loop by a request that from here on only waits."""
    if end := _end_turn.get():
        end()


@dataclass(slots=True)
class TokenBucket:
    """A token bucket that starts full. It counts what is spent, so that its rate can change."""

    spent: float = 0.0
    at: float = 0.0

    def take(self, amount: int, rate: float, now: float) -> float:
        """0 if it is granted, else the seconds until it would be. A full bucket grants any amount."""
        burst = rate * BURST_SECONDS
        self.spent = max(0.0, min(self.spent, burst + MAX_BATCH) - (now - self.at) * rate)
        self.at = now
        if (over := self.spent + min(amount, burst) - burst) > 0:
            return over / rate
        self.spent += amount
        return 0.0


@dataclass(slots=True)
class _Share:
    policy: LimitsPolicy = field(default_factory=LimitsPolicy)
    fresh_until: float = 0.0
    requests: TokenBucket = field(default_factory=TokenBucket)
    events: TokenBucket = field(default_factory=TokenBucket)
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(TURNS))
    queued: int = 0


class Limits:
    """Used on the event loop. `policy_of` may block, so it is called aside and no request waits for it."""

    def __init__(
        self,
        policy_of: Callable[[str], LimitsPolicy],
        requests_per_second: float,
        events_per_second: float,
    ) -> None:
        self._policy_of = policy_of
        self._requests_per_second = requests_per_second
        self._events_per_second = events_per_second
        self._shares: defaultdict[str, _Share] = defaultdict(_Share)

    @asynccontextmanager
    async def turn(self, tenant: str) -> AsyncIterator[None]:
        """Counts one request, and waits until the tenant has a turn free."""
        share, loop = self._share(tenant), asyncio.get_running_loop()
        _spend(share.requests, 1, "requests", self._requests_per_second, share.policy.requests_per_second)
        if share.queued >= MAX_QUEUED:
            raise RateLimited(f"The tenant has {MAX_QUEUED:,} requests waiting. Send fewer at once.")
        share.queued += 1
        try:
            await share.turns.acquire()
        finally:
            share.queued -= 1
        has_turn = True

        def end() -> None:
            nonlocal has_turn
            if has_turn:
                has_turn = False
                share.turns.release()

        timer, token = loop.call_later(TURN_SECONDS, end), _end_turn.set(end)
        try:
            yield
        finally:
            timer.cancel()
            end()
            _end_turn.reset(token)

    def count_events(self, tenant: str, count: int) -> None:
        share = self._share(tenant)
        _spend(share.events, count, "events", self._events_per_second, share.policy.events_per_second)

    def follow(self, tenant: str, policy: LimitsPolicy) -> None:
        """New limits start with full buckets."""
        share = self._shares[tenant]
        if policy != share.policy:
            share.policy, share.requests, share.events = policy, TokenBucket(), TokenBucket()

    def _share(self, tenant: str) -> _Share:
        share, now = self._shares[tenant], time.monotonic()
        if now > share.fresh_until:
            share.fresh_until = float("inf")
            asyncio.get_running_loop().run_in_executor(None, self._refresh, tenant)
        return share

    def _refresh(self, tenant: str) -> None:
        try:
            with suppress(ServiceUnavailable):
                self.follow(tenant, self._policy_of(tenant))
        finally:
            self._shares[tenant].fresh_until = time.monotonic() + _REFRESH_SECONDS


def _spend(bucket: TokenBucket, amount: int, what: str, ceiling: float, own: float | None) -> None:
    rate = min(ceiling, own or ceiling)
    if wait := bucket.take(amount, rate, time.monotonic()):
        raise RateLimited(f"The tenant is over its limit of {rate:,g} {what} a second.", wait)
