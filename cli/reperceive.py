"""`mnemolog reperceive`."""

import math
import time
from typing import TYPE_CHECKING

import typer

from mnemolog.cli.integrity import showing_progress
from mnemolog.cli.options import AsJson, DryRun, OneTenant, OneUser, connect
from mnemolog.cli.output import print_json

if TYPE_CHECKING:
    from mnemolog import Client

_PATIENCE_SECONDS = 60.0


def reperceive(
    user: OneUser = None, tenant: OneTenant = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Read stored turns again with today's perception. No patch, rollback or deletion is undone."""
    with connect(timeout=30.0) as client:
        with showing_progress("Reading") as progress:
            found = client.reperceive(user_id=user, tenant=tenant, dry_run=dry_run, progress=progress)
        finished = dry_run or not found.read or _wait_for_reader(client)
    if as_json:
        print_json(found.model_dump(exclude={"next_cursor"}))
        return
    typer.echo(
        f"{'Dry run over ' if dry_run else ''}{found.subjects:,} user(s). "
        f"Facts: {found.withdrawn:,} withdrawn, {found.changed:,} changed, {found.added:,} added. "
        f"Turns: {found.turns:,} mended, {found.read:,} for the learned reader."
    )
    if not finished:
        typer.echo("The reader goes on in the background; `mnemolog status` shows what is left.", err=True)


def _wait_for_reader(client: "Client") -> bool:
    """False if the backlog stopped shrinking, as it may under live traffic."""
    least, deadline = math.inf, time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        pending = client.status().pending
        left = sum(math.inf if count is None else count for count in (pending.events, pending.vectors))
        if left == 0:
            return True
        if left < least:
            least, deadline = left, time.monotonic() + _PATIENCE_SECONDS
        time.sleep(0.25)
    return False


def register(app: typer.Typer) -> None:
    app.command()(reperceive)
