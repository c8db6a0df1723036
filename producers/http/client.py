"""The HTTP clients. Their calls are described in `calls/`; these two only carry the plans out."""

import asyncio
import os
import ssl
import time
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Any, Self, TypeVar

from mnemolog.producers.http.address import Locator
from mnemolog.producers.http.calls import Calls
from mnemolog.producers.http.following import SILENCE_SECONDS, Follower
from mnemolog.producers.http.plan import Pause, Plan, Reply, Send, with_methods
from mnemolog.producers.http.retry import Attempts
from mnemolog.producers.http.transport import AsyncTransport, Transport
from mnemolog.schemas.errors import MnemologError
from mnemolog.schemas.portability import Changed

T = TypeVar("T")


@with_methods
class Client(Calls):
    """Reads and writes memories over HTTP. It is safe to share between threads and across a fork.

    `url` and `api_key` default to MNEMOLOG_URL and MNEMOLOG_API_KEY, then to the local stack.
    `timeout` bounds each request in seconds, its `retries` included. With `fail_open`, the calls that an
    agent makes on every turn log an outage and go on without memory. `cache` is how many memories
    `get` keeps, to be checked by ETag. `tls` is for a private authority or a client certificate.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 10.0,
        retries: int = 3,
        fail_open: bool = False,
        cache: int = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(timeout, retries, fail_open, cache)
        self._transport = Transport(Locator(url, api_key, os.environ), tls)

    def follow(self, cursor: str | None = None) -> Generator[Changed, None, None]:
        """The changes after a cursor, and then each as it happens, without end. With none it gives all.

        Once connected it waits out any outage, and goes on where it was. A revoked key is raised.
        """
        follower = Follower(cursor, self.timeout, self.retries)
        while True:
            try:
                with closing(self._transport.stream(follower.request(), SILENCE_SECONDS)) as pieces:
                    for piece in pieces:
                        yield from follower.read(piece)
                pause = follower.pause_after(None)
            except MnemologError as error:
                pause = follower.pause_after(error)
            time.sleep(pause)

    def close(self) -> None:
        """Close the idle connections. A later call opens new ones."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _run(self, plan: Plan[T]) -> T:
        answer: Any = None
        while True:
            try:
                step = plan.throw(answer) if isinstance(answer, MnemologError) else plan.send(answer)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            if isinstance(step, Pause):
                time.sleep(step.seconds)
                answer = None
                continue
            try:
                answer = self._send(step)
            except MnemologError as error:
                answer = error

    def _send(self, send: Send) -> Reply | MnemologError:
        attempts = Attempts(send.timeout or self.timeout, self.retries, send.repeatable)
        while True:
            answer = self._transport.exchange(send, attempts.deadline)
            if (pause := attempts.pause_after(answer)) is None:
                return answer
            time.sleep(pause)


@with_methods
class AsyncClient(Calls):
    """`Client` for asyncio: the same arguments and the same calls, awaited."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 10.0,
        retries: int = 3,
        fail_open: bool = False,
        cache: int = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(timeout, retries, fail_open, cache)
        self._transport = AsyncTransport(Locator(url, api_key, os.environ), tls)

    async def follow(self, cursor: str | None = None) -> AsyncGenerator[Changed, None]:
        """The changes after a cursor, and then each as it happens, without end. With none it gives all.

        Once connected it waits out any outage, and goes on where it was. A revoked key is raised.
        """
        follower = Follower(cursor, self.timeout, self.retries)
        while True:
            try:
                async with aclosing(self._transport.stream(follower.request(), SILENCE_SECONDS)) as pieces:
                    async for piece in pieces:
                        for change in follower.read(piece):
                            yield change
                pause = follower.pause_after(None)
            except MnemologError as error:
                pause = follower.pause_after(error)
            await asyncio.sleep(pause)

    async def close(self) -> None:
        """Close the idle connections. A later call opens new ones."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _await(self, plan: Plan[T]) -> T:
        answer: Any = None
        while True:
            try:
                step = plan.throw(answer) if isinstance(answer, MnemologError) else plan.send(answer)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            try:
                answer = await (asyncio.sleep(step.seconds) if isinstance(step, Pause) else self._send(step))
            except MnemologError as error:
                answer = error

    async def _send(self, send: Send) -> Reply | MnemologError:
        attempts = Attempts(send.timeout or self.timeout, self.retries, send.repeatable)
        while True:
            answer = await self._transport.exchange(send, attempts.deadline)
            if (pause := attempts.pause_after(answer)) is None:
                return answer
            await asyncio.sleep(pause)
