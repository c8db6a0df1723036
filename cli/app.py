"""Calls each module's `register`. They import heavy parts inside their commands, so that all start fast."""

from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import Annotated

import typer

from mnemolog import cli

# These lead the help; the other modules follow by name.
_FIRST = ("stack", "demo", "memories", "importing")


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

    names = [module.name for module in iter_modules(cli.__path__) if module.name != "__main__"]
    for name in sorted(names, key=lambda name: (*_FIRST, name).index(name)):
        if register := getattr(import_module(f"{cli.__name__}.{name}"), "register", None):
            register(app)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(version("mnemolog"))
        raise typer.Exit
