"""`mnemolog mcp`."""

from typing import Annotated

import typer

from mnemolog.schemas.errors import InvalidRequest


def mcp(
    user: Annotated[
        str | None, typer.Option(help="Bind the tools to this user, so that the model cannot name another.")
    ] = None,
    project: Annotated[str | None, typer.Option(help="Bind them to a project, in place of a user.")] = None,
    any_user: Annotated[
        bool, typer.Option("--any-user", help="Let the model name any user or project of the tenant.")
    ] = False,
) -> None:
    """Run an MCP server on standard input and output. The service also has one, at /mcp."""
    import asyncio

    from mnemolog.producers.http.client import AsyncClient
    from mnemolog.service.mcp.caller import owner_of
    from mnemolog.service.mcp.stdio import serve_stdio

    owner = owner_of(user, project)
    if owner and any_user:
        raise InvalidRequest("--any-user: does not go with --user or --project")
    asyncio.run(serve_stdio(AsyncClient(), owner, any_user=any_user))


def register(app: typer.Typer) -> None:
    app.command()(mcp)
