"""The keyring's commands."""

import os

import typer

from mnemolog.schemas.errors import SetupRequired

keyring = typer.Typer(help="Manage the keyring.", no_args_is_help=True)


@keyring.command()
def move() -> None:
    """Move the keyring from its file to the Vault in the settings, and empty the file.

    Stop the workers and the service first. If it is interrupted, run it again.
    """
    from mnemolog.infra.keys import move_keyring
    from mnemolog.infra.settings import load_settings
    from mnemolog.infra.stack.control import Stack

    if Stack(os.environ).running():
        raise SetupRequired("The stack is running. Run `mnemolog down` first.")
    count = move_keyring(load_settings())
    typer.echo(f"Moved {count} entries." if count else "The keyring has been moved.")
    typer.echo(
        "Give every host these keyring settings. Destroy old copies of the file: no erasure reaches them."
    )


def register(app: typer.Typer) -> None:
    app.add_typer(keyring, name="keyring")
