"""`mnemolog backup`, `restore` and `replay`."""

import os
import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mnemolog.cli.integrity import print_damage, showing_progress
from mnemolog.cli.options import AsJson, DryRun, OneTenant, OneUser, connect
from mnemolog.cli.output import print_json
from mnemolog.schemas.errors import InvalidRequest

if TYPE_CHECKING:
    from mnemolog.compliance.recovery.recover import Recovered
    from mnemolog.producers.http.client import Client

Passphrase = Annotated[
    Path | None, typer.Option(help="Holds the passphrase of the keyring's backup. Without it, you are asked.")
]
AcceptGaps = Annotated[bool, typer.Option("--accept-gaps", help="Go on although the log has a gap.")]
AcceptLostKeys = Annotated[
    bool, typer.Option("--accept-lost-keys", help="Erase the users whose keys are lost, and go on.")
]
_STALLED_SECONDS = 20.0


class Origin(StrEnum):
    postgres = "postgres"
    kafka = "kafka"


def backup(
    folder: Annotated[Path | None, typer.Argument(help="A new folder, for the data.")] = None,
    keyring: Annotated[Path | None, typer.Option(help="The folder of the keyring's backups.")] = None,
    passphrase_file: Passphrase = None,
    as_json: AsJson = False,
) -> None:
    """Back up the data, the keyring or both, while the stack runs. Keep the two apart."""
    from mnemolog.infra.backups import back_up_data, back_up_keyring
    from mnemolog.infra.settings import load_settings

    if folder is None and keyring is None:
        raise InvalidRequest("name a folder for the data, --keyring FOLDER for the keyring, or both")
    if folder and keyring and keyring.resolve().is_relative_to(folder.resolve()):
        raise InvalidRequest("--keyring: keep the keyring's backups apart from the data's")
    settings, passphrase = load_settings(), _passphrase(passphrase_file, new=True) if keyring else ""
    # The data first, so that the keyring's backup has the key of everyone in it.
    data = back_up_data(settings, folder) if folder else None
    keys = back_up_keyring(settings, keyring, passphrase) if keyring else None
    if as_json:
        print_json({"data": data, "keyring": keys})
        return
    if data is not None:
        events, size = data.rows.get("log", 0), data.size / 1e6
        typer.echo(f"Backed up {events:,} event(s) to {data.folder} ({size:,.1f} MB).")
    if keys is None:
        typer.echo("It cannot be read without the keyring. `mnemolog backup --keyring FOLDER` backs that up.")
        return
    typer.echo(f"Backed up the keyring to {keys.file}, until {keys.expires_at:%Y-%m-%d}.")
    if keys.removed:
        typer.echo(f"Removed {keys.removed} expired backup(s).")
    typer.echo(f"Later erasures are copied to {keys.ledger_mirror}, which a restore applies.")


def restore(
    folder: Annotated[Path, typer.Argument(help="A backup of the data.")],
    keyring: Annotated[Path | None, typer.Option(help="If the keyring is lost: its backup.")] = None,
    passphrase_file: Passphrase = None,
    ledger: Annotated[
        Path | None, typer.Option(help="The erasure ledger's mirror, if it is elsewhere.")
    ] = None,
    accept_old_ledger: Annotated[
        bool, typer.Option("--accept-old-ledger", help="With no mirror: undo the erasures since the backup.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", "--yes", help="Replace what Postgres holds.")] = False,
    accept_gaps: AcceptGaps = False,
    accept_lost_keys: AcceptLostKeys = False,
    as_json: AsJson = False,
) -> None:
    """Load a backup, add what Kafka has from after it, and apply the ledger. The stack stops meanwhile."""
    from mnemolog.compliance.recovery.recover import Losses
    from mnemolog.infra import recovery
    from mnemolog.infra.backups import Source

    source = Source(
        folder, keyring, _passphrase(passphrase_file, new=False) if keyring else "", ledger, accept_old_ledger
    )
    losses = Losses(accept_gaps, accept_lost_keys)
    _print_recovered(recovery.restore(os.environ, source, losses, _say, replace=replace), as_json)


def replay(
    user: OneUser = None,
    tenant: OneTenant = None,
    origin: Annotated[Origin, typer.Option("--from", help="Which copy of the log.")] = Origin.postgres,
    dry_run: DryRun = False,
    wait: Annotated[bool, typer.Option(help="Wait until Milvus is written again.")] = True,
    accept_gaps: AcceptGaps = False,
    accept_lost_keys: AcceptLostKeys = False,
    as_json: AsJson = False,
) -> None:
    """Rebuild memories, Milvus and the cache from the log. Exit status 1 if the digests differ at the end.

    `--from kafka` rebuilds a lost Postgres. It runs on the host, and the stack stops meanwhile.
    """
    if origin == Origin.kafka:
        from mnemolog.compliance.recovery.recover import Losses
        from mnemolog.infra.recovery import rebuild

        if user is not None or tenant is not None or dry_run:
            raise InvalidRequest("--from kafka rebuilds everything: leave out --user, --tenant and --dry-run")
        _print_recovered(rebuild(os.environ, Losses(accept_gaps, accept_lost_keys), _say), as_json)
        return
    if accept_gaps or accept_lost_keys:
        raise InvalidRequest("--accept-gaps and --accept-lost-keys go with --from kafka")
    with connect(timeout=30.0) as client:
        with showing_progress("Replaying") as progress:
            found = client.replay(user_id=user, tenant=tenant, dry_run=dry_run, progress=progress)
        if wait and not dry_run:
            _await_vectors(client)
    if as_json:
        print_json(found.model_dump(exclude={"next_cursor"}) | {"ok": found.ok})
    else:
        print_damage(found.damage)
        typer.echo(
            f"Replayed {found.events:,} event(s) of {found.subjects:,} user(s): {found.memories:,} memories."
        )
        typer.echo(
            f"  log     {found.log_digest}\n  before  {found.before_digest}\n  after   {found.after_digest}"
        )
        done = "differ from the log" if dry_run else "differed, and were rebuilt"
        typer.echo(f"{found.differing:,} {done}." if found.differing else "The digests match.")
    raise typer.Exit(0 if found.ok else 1)


def _await_vectors(client: "Client") -> None:
    """Live traffic may keep the count above zero, so it is enough that it has stopped falling."""
    least, fell_at = None, time.monotonic()
    while (pending := client.status().pending.vectors) != 0:
        if pending is not None and (least is None or pending < least):
            least, fell_at = pending, time.monotonic()
        if time.monotonic() - fell_at > _STALLED_SECONDS:
            _say("Milvus has not caught up yet. `mnemolog status` shows how far it is.")
            return
        time.sleep(0.2)


def _print_recovered(found: "Recovered", as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    typer.echo(
        f"Recovered {found.events:,} event(s) of {found.subjects:,} user(s): {found.memories:,} memories."
    )
    typer.echo(f"{found.published:,} came from the published log, and {found.decided:,} were decided now.")
    typer.echo(f"Digest {found.digest}")
    if not found.same_kafka:
        typer.echo("This is another Kafka than the backup's, so what came after the backup is not here.")
    for gap in found.gaps:
        typer.echo(f"Gap: {gap}.")
    if found.lost_keys:
        typer.echo(f"{found.lost_keys:,} user(s) whose keys were lost are erased.")
    typer.echo("Milvus fills once the stack runs (`mnemolog up --detach`); `mnemolog status` shows how far.")


def _passphrase(file: Path | None, *, new: bool) -> str:
    if file is None:
        if not os.isatty(0):
            raise InvalidRequest("--passphrase-file: is needed for the keyring's backup")
        return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=new, err=True))
    try:
        return file.read_text(encoding="utf-8").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        raise InvalidRequest(f"--passphrase-file: {file} cannot be read ({type(error).__name__})") from None


def _say(message: str) -> None:
    typer.echo(message, err=True)


def register(app: typer.Typer) -> None:
    for command in (replay, backup, restore):
        app.command()(command)
