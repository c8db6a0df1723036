"""One HTTP exchange with the service, within a deadline.

This uses httpx's transports and not its clients, which log each URL, and so a user id, at INFO.
"""

import asyncio
import ipaddress
import os
import ssl
import time
import urllib.request
from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

import httpx
import orjson
from pydantic import BaseModel

from mnemolog.producers.locate import Address, Locator
from mnemolog.producers.plan import Reply, Send
from mnemolog.producers.retry import NeverSent
from mnemolog.producers.tracing import traceparent
from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable

# Idle connections are dropped before the service's own five seconds are up, so none closes under a request.
_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=4.0)
_NO_CONNECTION = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

Transport = TypeVar("Transport")


class _Pools(Generic[Transport]):
    """The service's address, and a pool for each owner: sockets must not cross a fork or an event loop."""

    def __init__(self, locator: Locator, tls: ssl.SSLContext | None, make: Callable[..., Transport]) -> None:
        self._locator = locator
        self._tls = tls
        self._make = make
        self._address: Address | None = None
        self._pools: dict[Any, Transport] = {}

    def _open(self, owner: Any) -> tuple[Address, Transport]:
        address = self._address = self._address or self._locator.find()
        if (pool := self._pools.get(owner)) is None:
            # Loading the system's certificates takes tens of milliseconds, which plain HTTP can skip.
            plain = address.url.scheme == "http"
            tls = self._tls or (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else True)
            made = self._make(verify=tls, limits=_LIMITS, proxy=_proxy_for(address.url))
            pool = self._pools.setdefault(owner, made)
        return address, pool

    def _replied(self, response: httpx.Response, content: bytes) -> Reply:
        if response.status_code == 401:
            self._address = None
        return Reply(response.status_code, response.headers, content)

    def _failed(self, address: Address, error: Exception) -> ServiceUnavailable:
        self._address = None
        if isinstance(error, _NO_CONNECTION):
            cause = str(error) or "timed out"
            return NeverSent(f"cannot reach the service at {address} ({cause}): is it running?")
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return ServiceUnavailable(f"the service at {address} did not answer in time")
        return ServiceUnavailable(f"the connection to {address} broke ({type(error).__name__})")


class Wire(_Pools[httpx.HTTPTransport]):
    def __init__(self, locator: Locator, tls: ssl.SSLContext | None) -> None:
        super().__init__(locator, tls, httpx.HTTPTransport)

    def exchange(self, send: Send, deadline: float) -> Reply | ServiceUnavailable:
        address, pool = self._open(os.getpid())
        try:
            response = pool.handle_request(_request(address, send, deadline))
            try:
                # httpx times each read, so an answer that trickles in would never time out.
                chunks = []
                for chunk in response.iter_bytes():
                    chunks.append(chunk)
                    if time.monotonic() > deadline:
                        raise TimeoutError
            finally:
                response.close()
        except (httpx.RequestError, TimeoutError) as error:
            return self._failed(address, error)
        return self._replied(response, b"".join(chunks))

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()


class AsyncWire(_Pools[httpx.AsyncHTTPTransport]):
    def __init__(self, locator: Locator, tls: ssl.SSLContext | None) -> None:
        super().__init__(locator, tls, httpx.AsyncHTTPTransport)

    async def exchange(self, send: Send, deadline: float) -> Reply | ServiceUnavailable:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            for old in list(self._pools):
                if old.is_closed():
                    self._pools.pop(old, None)
        address, pool = self._open(loop)
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                response = await pool.handle_async_request(_request(address, send, deadline))
                try:
                    content = await response.aread()
                finally:
                    await response.aclose()
        except (httpx.RequestError, TimeoutError) as error:
            return self._failed(address, error)
        return self._replied(response, content)

    async def close(self) -> None:
        if pool := self._pools.pop(asyncio.get_running_loop(), None):
            await pool.aclose()


def _request(address: Address, send: Send, deadline: float) -> httpx.Request:
    headers = {"authorization": f"Bearer {address.api_key}", "user-agent": "mnemolog-python", **send.headers}
    if parent := traceparent():
        headers["traceparent"] = parent
    target = address.url.raw_path.rstrip(b"/") + send.path.encode()
    try:
        if send.query:
            pairs = [(name, _as_text(value)) for name, value in send.query.items() if value is not None]
            target += b"?" + urlencode(pairs, quote_via=quote).encode()
        content = None if send.body is None else _as_json(send.body)
        url = address.url.copy_with(raw_path=target)
    except (TypeError, ValueError):
        raise InvalidRequest("an argument is not valid Unicode, or is not JSON") from None
    except httpx.InvalidURL:
        raise InvalidRequest("the arguments are too long for a URL") from None
    if content is not None:
        headers["content-type"] = "application/json"
    left = max(deadline - time.monotonic(), 0.001)
    timeouts = {"connect": left, "read": left, "write": left, "pool": left}
    return httpx.Request(send.method, url, headers=headers, content=content, extensions={"timeout": timeouts})


def _as_text(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _as_json(body: Any) -> bytes:
    if isinstance(body, BaseModel):
        return body.model_dump_json(exclude_unset=True, by_alias=True).encode()
    return body if isinstance(body, bytes) else orjson.dumps(body)


def _proxy_for(url: httpx.URL) -> str | None:
    """The usual proxy variables apply, but never to this machine."""
    try:
        local = ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        local = url.host == "localhost"
    if local or urllib.request.proxy_bypass(url.host):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"
