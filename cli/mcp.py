"""`mnemolog mcp`."""

from typing import Annotated

import typer

from mnemolog.schemas.errors import InvalidRequest


def mcp(
    user: Annotated[
        str | None, typer.Option(help="Bind the tools to this user, so that the model cannot name another.")
    ] = None,
) -> None:
    """Run an MCP server on standard input and output. The service also has one, at /mcp."""
    import asyncio

    from mnemolog.producers.http.client import AsyncClient
    from mnemolog.service.mcp.stdio import serve_stdio

    if user == "":
        raise InvalidRequest("--user: is empty")
    asyncio.run(serve_stdio(AsyncClient(), user))


def register(app: typer.Typer) -> None:
    app.command()(mcp)
