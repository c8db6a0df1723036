"""`mnemolog export`, and the part of `mnemolog import` that reads an export."""

import os
import sys
from pathlib import Path
from typing import Annotated, BinaryIO

import orjson
import typer

from mnemolog.cli.options import connect
from mnemolog.cli.output import print_json
from mnemolog.schemas.errors import InvalidRequest


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    user: Annotated[str, typer.Option(help="Whose data.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file that only you can read.")
    ] = None,
    _: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print all that is held about a user, with its history and who read it, as JSON Lines."""
    with connect() as client:
        lines = client.export(user_id=user)
    if orjson.loads(lines[: lines.index(b"\n")])["user_id"] is None:
        typer.echo("Nothing is held about this user.", err=True)
    if output is None:
        sys.stdout.buffer.write(lines)
        return
    try:
        with open(output, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if output.is_file():  # one that was there keeps its old mode otherwise
                os.fchmod(file.fileno(), 0o600)
            file.write(lines)
    except OSError as error:
        raise InvalidRequest(f"Cannot write {output}: {error.strerror}.") from None


def import_if_export(file: Path, user: str | None, *, dry_run: bool, as_json: bool) -> bool:
    """False, with nothing read, if the file is not an export."""
    from mnemolog.producers.http.calls.exports import is_export

    if str(file) == "-":
        stream = sys.stdin.buffer
        if not hasattr(stream, "peek") or not is_export(stream.peek()):
            return False
        _import(stream, user, dry_run, as_json)
        return True
    if not file.is_file() or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as opened:
        if not is_export(opened.readline(8192)):
            return False
        opened.seek(0)
        _import(opened, user, dry_run, as_json)
    return True


def _import(stream: BinaryIO, user: str | None, dry_run: bool, as_json: bool) -> None:
    from mnemolog.producers.http.calls.exports import read_export

    if dry_run:
        count = sum(len(lines) for lines, _ in read_export(stream)[1])
        typer.echo(f"Read a whole export of {count:,} event(s) and read(s).", err=True)
        return
    with connect() as client:
        done = client.import_export(stream, user_id=user)
    if as_json:
        print_json(done)
    elif done.status == "repeated":
        typer.echo("This export has been imported already.")
    else:
        typer.echo(
            f"Imported {done.memories:,} memories, {done.events:,} event(s) and {done.reads:,} read(s)."
        )
