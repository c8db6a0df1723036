"""The options that several commands take, and the client that they call the service with."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mnemolog.producers.http.client import Client

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Report, and change nothing.")]
User = Annotated[str, typer.Option("--user", "-u", help="The user's id.")]
OneUser = Annotated[str | None, typer.Option("--user", "-u", help="This user alone.")]
OneTenant = Annotated[str | None, typer.Option(help="For an admin of the default tenant: this tenant alone.")]


def connect(timeout: float = 10.0) -> "Client":
    """The import is here so that commands which need no client start fast."""
    from mnemolog.producers.http.client import Client

    return Client(timeout=timeout)
