"""MCP over streamable HTTP.

It keeps no session, so any instance of the service can answer any request. A tool calls the service's own
routes in this process, with the caller's key, through the same middleware as a request from outside.
"""

import asyncio
import time

import httpx
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from mnemolog.producers.http import plan
from mnemolog.producers.http.address import Locator
from mnemolog.producers.http.client import AsyncClient
from mnemolog.producers.http.transport import AsyncTransport, request_of
from mnemolog.schemas.errors import InvalidRequest, MnemologError, ServiceUnavailable
from mnemolog.service.auth import bearer_key
from mnemolog.service.mcp.caller import OWNER_ARGUMENTS, Caller, owner_of
from mnemolog.service.mcp.server import build_server
from mnemolog.service.problems import problem

_INSIDE = "http://localhost"  # only a name in the request: nothing connects to it


class _InProcess(AsyncTransport):
    def __init__(self, app: ASGIApp, key: str, peer: tuple[str, int]) -> None:
        super().__init__(Locator(_INSIDE, key, {}), None)
        self._app = httpx.ASGITransport(app, client=peer)

    async def exchange(self, send: plan.Send, deadline: float) -> plan.Reply | ServiceUnavailable:
        address = self._locator.find()
        request = request_of(address, send)
        request["url"] = bytes(request["url"]).decode()
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                response = await self._app.handle_async_request(httpx.Request(**request))
                return plan.Reply(response.status_code, response.headers, await response.aread())
        except TimeoutError as error:
            return self._failed(address, error)


async def answer(scope: Scope, receive: Receive, send: Send) -> None:
    request = Request(scope)
    try:
        caller = await _admit(request)
    except MnemologError as error:
        await problem(error)(scope, receive, send)
        return

    async def identify() -> Caller:
        return caller

    # A key is sent by hand and never by a browser of its own accord, so any name for this host will do.
    host = request.headers.get("host", "")
    origins = [f"http://{host}", f"https://{host}", "http://localhost:*", "http://127.0.0.1:*"]
    security = TransportSecuritySettings(validate_host=False, allowed_origins=origins)
    manager = StreamableHTTPSessionManager(
        build_server(identify), json_response=True, stateless=True, security_settings=security
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)


async def _admit(request: Request) -> Caller:
    """Before the body is read."""
    key = bearer_key(request.headers)
    # A mistyped binding must not leave the model free to name any user.
    asked = request.query_params
    if len(asked.multi_items()) > 1 or asked.keys() - {*OWNER_ARGUMENTS, "any_user"}:
        raise InvalidRequest("/mcp takes one parameter: user_id, project or any_user.")
    owner = owner_of(asked.get("user_id"), asked.get("project"))
    client = AsyncClient(_INSIDE, key, timeout=15.0, retries=0)
    client._transport = _InProcess(request.app, key, request.client or ("", 0))
    return await Caller.identify(client, owner, any_user=asked.get("any_user") == "true")
