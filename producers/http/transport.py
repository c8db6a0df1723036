"""One HTTP exchange with the service, within a deadline.

It uses httpcore, which of the libraries with both a blocking and an asyncio interface spends the least CPU
time on a call. Unlike the clients that are built on it, it never logs a URL, which would hold a user id.
"""

import asyncio
import os
import ssl
import sys
import time
import urllib.request
from collections.abc import AsyncGenerator, Generator
from datetime import datetime
from typing import Any, Generic, TypeVar
from urllib.parse import quote, unquote, urlencode, urlsplit

import httpcore
import orjson
from pydantic import BaseModel

from mnemolog.producers.http.address import Address, Locator, ServiceUrl
from mnemolog.producers.http.plan import Reply, Send
from mnemolog.producers.http.retry import NeverSent, error_of
from mnemolog.schemas.errors import InvalidRequest, MnemologError, ServiceUnavailable, SetupRequired
from mnemolog.schemas.network import is_loopback

MAX_TARGET_CHARS = 65_000
# Idle connections are dropped before the service's own five seconds are up, so none closes under a request.
_LIMITS = {"max_connections": 100, "max_keepalive_connections": 20, "keepalive_expiry": 4.0}
_NO_CONNECTION = (httpcore.ConnectError, httpcore.ConnectTimeout, httpcore.PoolTimeout, httpcore.ProxyError)
_FAULTS = (
    *_NO_CONNECTION,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.TimeoutException,
    OSError,
)

Pool = TypeVar("Pool")


class _Pools(Generic[Pool]):
    """The service's address, and a pool for each owner: sockets must not cross a fork or an event loop."""

    def __init__(self, locator: Locator, tls: ssl.SSLContext | None) -> None:
        self._locator = locator
        self._tls = tls
        self._address: Address | None = None
        self._pools: dict[tuple[Any, ServiceUrl], Pool] = {}

    def _make(self, **options: Any) -> Pool:
        raise NotImplementedError

    def _open(self, owner: Any) -> tuple[Address, Pool]:
        address = self._find()
        if (pool := self._pools.get((owner, address.url))) is None:
            pool = self._pools.setdefault((owner, address.url), self._make(**self._options(address.url)))
        return address, pool

    def _find(self) -> Address:
        address = self._address = self._address or self._locator.find()
        return address

    def _options(self, url: ServiceUrl) -> dict[str, Any]:
        # Loading the system's certificates takes tens of milliseconds, which plain HTTP can skip.
        tls = (self._tls or httpcore.default_ssl_context()) if url.scheme == "https" else None
        return {"ssl_context": tls, "proxy": _proxy_for(url), **_LIMITS}

    def _take(self, owner: Any) -> list[Pool]:
        taken = (self._pools.pop(key, None) for key in list(self._pools) if key[0] == owner)
        return [pool for pool in taken if pool is not None]

    def _replied(self, response: httpcore.Response) -> Reply:
        if response.status == 401:
            self._address = None
        headers = {name.decode().lower(): value.decode("latin-1") for name, value in response.headers}
        return Reply(response.status, headers, response.content)

    def _refusal(self, response: httpcore.Response) -> MnemologError:
        """Why an answer, which has been read, is not a stream."""
        return error_of(self._replied(response)) or SetupRequired(
            "the answer is not a stream: check that the URL names a mnemolog service of this release"
        )

    def _failed(self, address: Address, error: Exception) -> ServiceUnavailable:
        self._address, origin = None, address.url.origin
        if isinstance(error, _NO_CONNECTION):
            cause = str(error) or "timed out"
            return NeverSent(f"cannot reach the service at {origin} ({cause}): is it running?")
        if isinstance(error, httpcore.TimeoutException | TimeoutError):
            return ServiceUnavailable(f"the service at {origin} did not answer in time")
        return ServiceUnavailable(f"the connection to {origin} broke ({type(error).__name__})")


class Transport(_Pools[httpcore.ConnectionPool]):
    def exchange(self, send: Send, deadline: float) -> Reply | ServiceUnavailable:
        address, pool = self._open(os.getpid())
        limits = {"pool": _left(deadline), "connect": deadline, "write": deadline, "read": deadline}
        try:
            return self._replied(pool.request(**request_of(address, send), extensions={"timeout": limits}))
        except _FAULTS as error:
            return self._failed(address, error)

    def stream(self, send: Send, seconds: float) -> Generator[bytes, None, None]:
        """The body as it arrives, on a connection of its own. Each step may take `seconds`."""
        address = self._find()
        try:
            with (
                httpcore.ConnectionPool(**self._options(address.url)) as pool,
                pool.stream(**request_of(address, send), extensions=_each_step(seconds)) as response,
            ):
                if not _is_stream(response, send):
                    response.read()
                    raise self._refusal(response)
                yield from response.iter_stream()
        except _FAULTS as error:
            raise self._failed(address, error) from None

    def close(self) -> None:
        for pool in self._take(os.getpid()):
            pool.close()

    def _make(self, **options: Any) -> httpcore.ConnectionPool:
        return httpcore.ConnectionPool(network_backend=_DeadlineBackend(), **options)


class AsyncTransport(_Pools[httpcore.AsyncConnectionPool]):
    async def exchange(self, send: Send, deadline: float) -> Reply | ServiceUnavailable:
        address, pool = self._open(asyncio.get_running_loop())
        try:
            async with asyncio.timeout(_left(deadline)):
                return self._replied(await pool.request(**request_of(address, send)))
        except _FAULTS as error:
            return self._failed(address, error)

    async def stream(self, send: Send, seconds: float) -> AsyncGenerator[bytes, None]:
        address = self._find()
        try:
            async with (
                httpcore.AsyncConnectionPool(**self._options(address.url)) as pool,
                pool.stream(**request_of(address, send), extensions=_each_step(seconds)) as response,
            ):
                if not _is_stream(response, send):
                    await response.aread()
                    raise self._refusal(response)
                async for piece in response.aiter_stream():
                    yield piece
        except _FAULTS as error:
            raise self._failed(address, error) from None

    async def close(self) -> None:
        for pool in self._take(asyncio.get_running_loop()):
            await pool.aclose()

    def _make(self, **options: Any) -> httpcore.AsyncConnectionPool:
        for loop, _ in list(self._pools):
            if loop.is_closed():
                self._take(loop)
        return httpcore.AsyncConnectionPool(**options)


class _DeadlineBackend(httpcore.SyncBackend):
    """Takes each time-out as a deadline. httpcore times every read by itself, so an answer that trickles in
    would never time out."""

    def connect_tcp(self, host: str, port: int, timeout: Any = None, *args: Any, **options: Any) -> Any:
        return _DeadlineStream(super().connect_tcp(host, port, _left(timeout), *args, **options))


class _DeadlineStream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: Any = None) -> bytes:
        if time.monotonic() >= timeout:
            raise httpcore.ReadTimeout
        return self._stream.read(max_bytes, _left(timeout))

    def write(self, buffer: bytes, timeout: Any = None) -> None:
        self._stream.write(buffer, _left(timeout))

    def start_tls(self, ssl_context: ssl.SSLContext, server_hostname: Any = None, timeout: Any = None) -> Any:
        return _DeadlineStream(self._stream.start_tls(ssl_context, server_hostname, _left(timeout)))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()


def request_of(address: Address, send: Send) -> dict[str, Any]:
    """httpcore's arguments. A caller's text is quoted in the URL or is in the body, and never in a header."""
    url = address.url
    headers = {
        "host": url.netloc,
        "authorization": f"Bearer {address.api_key}",
        "user-agent": "mnemolog-python",
        "accept-encoding": "identity",
        **send.headers,
    }
    if parent := traceparent():
        headers["traceparent"] = parent
    target = url.prefix + send.path
    try:
        if send.query:
            pairs = [(name, _as_text(value)) for name, value in send.query.items() if value is not None]
            target += "?" + urlencode(pairs, quote_via=quote)
        content = b"" if send.body is None else _as_json(send.body)
    except (TypeError, ValueError):
        raise InvalidRequest("an argument is not valid Unicode, or is not JSON") from None
    if len(target) > MAX_TARGET_CHARS:
        raise InvalidRequest("the arguments are too long for a URL")
    if content:
        headers["content-type"] = "application/json"
    return {
        "method": send.method,
        "url": httpcore.URL(scheme=url.scheme, host=url.host, port=url.port, target=target),
        "headers": headers,
        "content": content if content or send.method not in ("GET", "DELETE") else None,
    }


def traceparent() -> str | None:
    """The agent's current OpenTelemetry span, as the W3C header has it. This imports and exports nothing."""
    # A module that another thread is still importing may not have the function yet.
    current = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current is None or not (span := current().get_span_context()).is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"


def _as_text(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _as_json(body: Any) -> bytes:
    if isinstance(body, bytes):
        return body
    if isinstance(body, BaseModel):
        return body.model_dump_json(exclude_unset=True, by_alias=True).encode()
    return orjson.dumps(body)


def _each_step(seconds: float) -> dict[str, Any]:
    return {"timeout": dict.fromkeys(("connect", "write", "read"), seconds)}


def _is_stream(response: httpcore.Response, send: Send) -> bool:
    kinds = (value.decode("latin-1") for name, value in response.headers if name.lower() == b"content-type")
    return response.status == 200 and next(kinds, "").startswith(send.headers["accept"])


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)


def _proxy_for(url: ServiceUrl) -> httpcore.Proxy | None:
    """The usual proxy variables apply, but never to this machine."""
    if is_loopback(url.origin) or urllib.request.proxy_bypass(url.host):
        return None
    if (named := urllib.request.getproxies().get(url.scheme)) is None:
        return None
    proxy = urlsplit(named if "://" in named else f"http://{named}")
    login = (
        (unquote(proxy.username).encode(), unquote(proxy.password or "").encode()) if proxy.username else None
    )
    return httpcore.Proxy(f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}", auth=login)
