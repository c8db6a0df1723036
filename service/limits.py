"""Each tenant's share: its rates in the whole service, and its requests at once in this process."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

from mnemolog.schemas.errors import RateLimited, ServiceUnavailable
from mnemolog.schemas.policy.limits import LimitsPolicy
from mnemolog.service.shared import Shared

# A tenant's further requests queue with their bodies unread, so another's never wait behind more than these.
TURNS = 8
MAX_QUEUED = 1_000
# A request that lasts longer is waiting for something, and gives its turn to the next.
TURN_SECONDS = 0.5
MAX_STREAMS = 32
_REFRESH_SECONDS = 1.0

_end_turn: ContextVar[Callable[[], None] | None] = ContextVar("end_turn", default=None)


def end_turn() -> None:
    """Called on the event loop by a request that from here on only waits."""
    if end := _end_turn.get():
        end()


@dataclass(slots=True)
class _Share:
    fresh_until: float = 0.0
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(TURNS))
    queued: int = 0
    streams: int = 0


class Limits:
    """Used on the event loop. `policy_of` may block, so it is called aside and no request waits for it."""

    def __init__(
        self,
        policy_of: Callable[[str], LimitsPolicy],
        requests_per_second: float,
        events_per_second: float,
        shared: Shared,
    ) -> None:
        self._policy_of = policy_of
        self._ceilings = {"requests": requests_per_second, "events": events_per_second}
        self._shared = shared
        self._shares: defaultdict[str, _Share] = defaultdict(_Share)

    @asynccontextmanager
    async def turn(self, tenant: str) -> AsyncIterator[None]:
        """Counts one request, and waits until the tenant has a turn free."""
        share, loop = self._share(tenant), asyncio.get_running_loop()
        self._spend(tenant, 1, "requests")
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

    @contextmanager
    def stream(self, tenant: str) -> Iterator[None]:
        """Counts an answer that has no end, in place of its turn."""
        share = self._shares[tenant]
        if share.streams >= MAX_STREAMS:
            raise RateLimited(f"The tenant has {MAX_STREAMS} streams open. Close one.")
        end_turn()
        share.streams += 1
        try:
            yield
        finally:
            share.streams -= 1

    def count_events(self, tenant: str, count: int) -> None:
        self._spend(tenant, count, "events")

    def follow(self, tenant: str, policy: LimitsPolicy) -> None:
        """Every process of the service applies these limits from now on."""
        for what, own in (("requests", policy.requests_per_second), ("events", policy.events_per_second)):
            ceiling = self._ceilings[what]
            self._shared.set_rate(f"{what} {tenant}", min(ceiling, own or ceiling))

    def _spend(self, tenant: str, amount: int, what: str) -> None:
        rate, wait = self._shared.take(f"{what} {tenant}", amount, self._ceilings[what], time.monotonic())
        if wait:
            raise RateLimited(f"The tenant is over its limit of {rate:,g} {what} a second.", wait)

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
