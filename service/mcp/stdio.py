"""MCP on standard input and output, in front of a service that runs elsewhere."""

from mcp.server.stdio import stdio_server

from mnemolog.producers.http.base import OUTAGES
from mnemolog.producers.http.client import AsyncClient
from mnemolog.service.mcp.caller import Caller
from mnemolog.service.mcp.server import build_server


async def serve_stdio(client: AsyncClient, user_id: str | None, *, any_user: bool) -> None:
    """Until the host closes standard input."""
    known: Caller | None = None

    async def identify() -> Caller:
        nonlocal known
        try:
            known = known or await Caller.identify(client, user_id, any_user=any_user)
        except OUTAGES:
            if user_id is None and not any_user:
                raise
            # A host lists the tools once, and may start before the service does.
            return Caller(client, user_id)
        return known

    server = build_server(identify)
    async with client:
        if user_id is None and not any_user:
            await identify()  # only a key that is limited to one user will do
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
