"""`mnemolog verify`, `checkpoint` and `reconcile`."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mnemolog.cli.options import AsJson, DryRun, OneTenant, OneUser, connect
from mnemolog.cli.output import print_json, print_table
from mnemolog.schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from mnemolog.schemas.integrity import Checkpoint, Damage, Sweep


_LINE_SECONDS = 5.0


def verify(
    user: OneUser = None,
    tenant: OneTenant = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(help="One that was kept elsewhere, or a folder: then the newest of each subfolder."),
    ] = None,
    public_key: Annotated[str | None, typer.Option(help="The key that must have signed, in base64.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the log's hash chains and checkpoints, and name the place of any damage (exit status 1)."""
    kept = [_read_checkpoint(file) for path in checkpoint or () for file in _checkpoint_files(path)]
    with connect(timeout=30.0) as client, showing_progress("Verifying") as progress:
        found = client.verify(
            user_id=user, tenant=tenant, checkpoints=kept, public_key=public_key, progress=progress
        )
    if as_json:
        print_json(found.model_dump(exclude={"next_cursor"}) | {"ok": found.ok})
    else:
        print_damage(found.damage)
        verdict = "The log is whole" if found.ok else f"The log is damaged in {len(found.damage):,} place(s)"
        typer.echo(
            f"{verdict}. Checked {found.entries:,} entries of {found.subjects:,} user(s), "
            f"{found.erased:,} of them erased, against {found.checkpoints:,} checkpoint(s)."
        )
    raise typer.Exit(0 if found.ok else 1)


def checkpoint(
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write it to this file.")] = None,
    tenant: Annotated[str | None, typer.Option(help="For an admin of the default tenant.")] = None,
    accept_damage: Annotated[
        bool, typer.Option("--accept-damage", help="Sign the chains as they stand, cut or rewritten.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Sign the head of every chain. Keep the file elsewhere, and give it to `verify --checkpoint`."""
    with connect(timeout=30.0) as client:
        made = client.checkpoint(tenant=tenant, accept_damage=accept_damage)
    if output is not None:
        try:
            output.write_text(made.model_dump_json(), encoding="utf-8")
        except OSError as error:
            raise InvalidRequest(f"--output: {output}: {error.strerror}") from None
    if as_json or output is None:
        typer.echo(made.model_dump_json())
    else:
        typer.echo(
            f"Checkpoint {made.number} signs {len(made.heads):,} chain(s), with key {made.public_key}."
        )


def reconcile(
    user: OneUser = None, tenant: OneTenant = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Compare Milvus with Postgres by id and version, and repair it. In a dry run, a difference exits 1."""
    with connect(timeout=30.0) as client, showing_progress("Reconciling") as progress:
        found = client.reconcile(user_id=user, tenant=tenant, dry_run=dry_run, progress=progress)
    if as_json:
        print_json(found.model_dump(exclude={"next_cursor"}) | {"differences": found.differences})
    else:
        typer.echo(
            f"Compared {found.vectors:,} vector(s) of {found.subjects:,} user(s): {found.missing:,} missing, "
            f"{found.stale:,} stale, {found.extra:,} extra, {found.unembedded:,} to embed again."
            + (" The sinks are repairing them." if found.differences and not dry_run else "")
        )
    raise typer.Exit(1 if dry_run and found.differences else 0)


@contextmanager
def showing_progress(doing: str) -> Iterator[Callable[["Sweep"], None]]:
    """A bar on a terminal, and otherwise a line now and then. Both go to standard error."""
    from rich.console import Console
    from rich.progress import Progress

    console, shown_at = Console(stderr=True), time.monotonic()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task(doing, total=None)

        def show(found: "Sweep") -> None:
            nonlocal shown_at
            bars.update(bar, completed=found.subjects, total=found.total)
            if not console.is_terminal and time.monotonic() - shown_at > _LINE_SECONDS:
                print(f"{doing}: {found.subjects:,} of {found.total or 0:,} users", file=sys.stderr)
                shown_at = time.monotonic()

        yield show


def print_damage(damage: Sequence["Damage"]) -> None:
    if damage:
        rows = ((d.kind, d.tenant, d.user_id, d.chain, d.position, d.detail) for d in damage)
        print_table(("damage", "tenant", "user", "chain", "entry", "detail"), rows, "")


def _checkpoint_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    newest = {file.parent: file for file in sorted(path.rglob("*.json"))}
    if not newest:
        raise InvalidRequest(f"--checkpoint: {path} holds no checkpoint")
    return list(newest.values())


def _read_checkpoint(file: Path) -> "Checkpoint":
    from pydantic import ValidationError

    from mnemolog.schemas.integrity import Checkpoint

    try:
        return Checkpoint.model_validate_json(file.read_bytes())
    except OSError as error:
        raise InvalidRequest(f"--checkpoint: {file}: {error.strerror}") from None
    except ValidationError:
        raise InvalidRequest(f"--checkpoint: {file} is not a checkpoint") from None


def register(app: typer.Typer) -> None:
    for command in (verify, checkpoint, reconcile):
        app.command()(command)
