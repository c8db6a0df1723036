"""Puts the MCP server at /mcp."""

import asyncio
from importlib import import_module

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send


class _Endpoint:
    """The MCP SDK is slow to import, so it is loaded by the first request, and off the event loop."""

    _answer: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._answer or (await asyncio.to_thread(import_module, "mnemolog.service.mcp.http")).answer
        self._answer = answer
        await answer(scope, receive, send)


def mount_mcp(app: Starlette) -> None:
    """It holds nothing between requests, so it needs no place in the lifespan."""
    app.router.routes.append(Route("/mcp", _Endpoint(), include_in_schema=False))
