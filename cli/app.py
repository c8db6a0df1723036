"""Gathers the commands. Each module imports its heavy parts inside its commands, so that all start fast."""

from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

_MODULES = (
    "stack",
    "keys",
    "servers",
)


def create_app() -> typer.Typer:
    # Typer's own tracebacks print local variables, which may hold a user's text.
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")

    @app.callback()
    def mnemolog(
        _: Annotated[
            bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
        ] = False,
    ) -> None:
        """A memory service for AI agents. Start with `mnemolog up --detach`, then `mnemolog demo`."""

    for name in _MODULES:
        import_module(f"mnemolog.cli.{name}").register(app)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("mnemolog"))
        raise typer.Exit
