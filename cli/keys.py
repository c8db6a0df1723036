"""API keys."""

from typing import Annotated

import typer

from mnemolog.schemas.access import DEFAULT_TENANT

keys = typer.Typer(help="Manage API keys.", no_args_is_help=True)


@keys.command()
def create(
    agent: Annotated[str, typer.Option(help="The name that its writes and reads are recorded under.")],
    tenant: Annotated[str, typer.Option(help="A tenant exists once it has a key.")] = DEFAULT_TENANT,
    role: Annotated[str, typer.Option(help="reader, writer, compliance or admin.")] = "writer",
) -> None:
    """Print a new key. It is stored only as a hash, so it cannot be shown again."""
    from mnemolog.infra.bootstrap import create_key
    from mnemolog.infra.settings import load_settings

    typer.echo(create_key(load_settings(), tenant, agent, role))


def register(app: typer.Typer) -> None:
    app.add_typer(keys, name="keys")
