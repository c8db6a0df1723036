"""`mnemolog erase`."""

from typing import Annotated

import typer

from mnemolog.cli.output import AsJson, plain, print_json


def register(app: typer.Typer) -> None:
    app.command()(erase)


def erase(
    user: Annotated[str, typer.Option(help="Whom to erase.")],
    reference: Annotated[str | None, typer.Option(help="A ticket number, say.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase a user from every store, for good."""
    from mnemolog.producers.client import Client

    if not yes:
        typer.confirm(f"Erase {plain(user)} for good?", abort=True, err=True)
    with Client() as client:
        erasure = client.erase(user_id=user, reference=reference)
    if as_json:
        print_json(erasure)
    else:
        typer.echo(f"Erasure {erasure.id}: {erasure.status}")
