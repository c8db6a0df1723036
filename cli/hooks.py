"""`mnemolog hooks`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mnemolog.cli.options import connect
from mnemolog.schemas.errors import InvalidRequest, MnemologError

Folder = Annotated[
    Path,
    typer.Argument(exists=True, file_okay=False, resolve_path=True, help="The project's root."),
]
Timeout = Annotated[int, typer.Option(min=1, max=60, help="Seconds that a hook waits for each request.")]

hooks = typer.Typer(no_args_is_help=True, help="Give Claude Code a memory of a project, through its hooks.")


@hooks.command()
def install(
    folder: Folder = Path(),
    project: Annotated[
        str | None, typer.Option(help="The name of its memory. The default is the folder's name.")
    ] = None,
    timeout: Timeout = 2,
) -> None:
    """Store each prompt and reply, and recall at the start and for each prompt. Other settings are kept."""
    from mnemolog.producers.hooks import settings_file

    name = folder.name if project is None else project
    user_id, file = _user_of(name), folder / settings_file.LOCAL_SETTINGS
    before = settings_file.read(file)
    if (after := settings_file.with_hooks(before, name, timeout)) != before:
        settings_file.write(file, after)
    typer.echo(f"The hooks are in {file}. They remember as the user {user_id}.")
    if before.get("disableAllHooks"):
        typer.echo("That file sets disableAllHooks, so they will not run.", err=True)
    try:
        with connect(timeout) as client:
            total = client.memories(user_id=user_id, limit=1, count=True).total
    except MnemologError as error:
        typer.echo(f"They cannot use the service yet: {error}", err=True)
    else:
        if total:
            typer.echo(f"It has {total:,} memories already. If those are another project's, give --project.")


@hooks.command()
def uninstall(folder: Folder = Path()) -> None:
    """Take mnemolog's hooks out of the project's settings. Its memories stay."""
    from mnemolog.producers.hooks import settings_file

    file = folder / settings_file.LOCAL_SETTINGS
    before = settings_file.read(file)
    if (after := settings_file.without_hooks(before)) == before:
        typer.echo(f"There are no hooks of mnemolog's in {file}.")
        return
    settings_file.write(file, after)
    typer.echo(f"The hooks are out of {file}.")


@hooks.command()
def run(project: Annotated[str, typer.Option(help="The name of its memory.")], timeout: Timeout = 2) -> None:
    """Answer the hook's JSON on standard input. Claude Code calls this."""
    from mnemolog.producers.hooks.handlers import answer
    from mnemolog.producers.http.client import Client

    with Client(timeout=timeout, retries=1) as client:
        typer.echo(json.dumps(answer(sys.stdin.buffer.read(), client, _user_of(project))))


def _user_of(project: str) -> str:
    from mnemolog.service.mcp.caller import owner_of

    if not project.strip() or not project.isprintable():
        raise InvalidRequest("--project: give a name, of printable characters")
    return str(owner_of(None, project))


def register(app: typer.Typer) -> None:
    app.add_typer(hooks, name="hooks")
