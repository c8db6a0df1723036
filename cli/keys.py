"""API keys. These commands go straight to the keyring, so the first key needs no other."""

import os
from typing import Annotated

import typer

from mnemolog.cli.options import AsJson
from mnemolog.cli.output import print_json, print_table
from mnemolog.schemas.access import DEFAULT_TENANT, KeyRequest
from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.fields import parse

keys = typer.Typer(help="Manage API keys.", no_args_is_help=True)
keyring = typer.Typer(help="Manage the keyring.", no_args_is_help=True)

Tenant = Annotated[str, typer.Option(help="A tenant exists once it has a key.")]
KeyId = Annotated[str, typer.Argument(metavar="ID", help="As `keys list` shows it, or the key itself.")]


@keys.command()
def create(
    agent: Annotated[str, typer.Option(help="The name that its writes and reads are recorded under.")],
    tenant: Tenant = DEFAULT_TENANT,
    role: Annotated[str, typer.Option(help="reader, writer, compliance or admin.")] = "writer",
    trust: Annotated[
        str | None,
        typer.Option(help="verified, user, tool or inference. Default: user; verified for an admin."),
    ] = None,
    group: Annotated[
        list[str] | None, typer.Option(help="It reads what is shared with this; repeatable.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="Limit a reader or a writer to this user.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new key. It is stored only as a hash, so it cannot be shown again."""
    from mnemolog.infra.keys import key_desk
    from mnemolog.infra.settings import load_settings

    rights = {"agent": agent, "role": role, "trust": trust, "groups": group or [], "user_id": user}
    request = parse(KeyRequest, rights | {"tenant": tenant})
    with key_desk(load_settings(), tenant=request.tenant) as desk:
        new = desk.create(request)
    print_json(new) if as_json else typer.echo(new.key)


@keys.command("list")
def list_keys(tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False) -> None:
    """A tenant's keys, revoked or not."""
    from mnemolog.infra.keys import key_desk
    from mnemolog.infra.settings import load_settings

    with key_desk(load_settings(), tenant=tenant) as desk:
        found = desk.all()
    if as_json:
        print_json({"keys": found})
        return
    headers = ("id", "agent", "role", "trust", "groups", "user", "created", "revoked")
    rows = []
    for key in found:
        user = key.user_id or ("(erased)" if key.one_user else None)
        rows.append(
            (
                key.id,
                key.agent,
                key.role,
                key.trust,
                ",".join(key.groups),
                user,
                key.created_at,
                key.revoked_at,
            )
        )
    print_table(headers, rows, "The tenant has no keys.")


@keys.command()
def rotate(
    id: KeyId,
    keep_old: Annotated[bool, typer.Option("--keep-old", help="Leave it valid until you revoke it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a new key with the same rights, and revoke this one."""
    from mnemolog.infra.keys import key_desk
    from mnemolog.infra.settings import load_settings

    with key_desk(load_settings(), of_key=_id_in(id)) as desk:
        new = desk.rotate(_id_in(id), keep_old)
    print_json(new) if as_json else typer.echo(new.key)


@keys.command()
def revoke(id: KeyId, as_json: AsJson = False) -> None:
    """End a key, and the write keys of the producers that use it."""
    from mnemolog.infra.keys import key_desk
    from mnemolog.infra.settings import load_settings

    with key_desk(load_settings(), of_key=_id_in(id)) as desk:
        key = desk.revoke(_id_in(id))
    print_json(key) if as_json else typer.echo(f"Key {key.id} of {key.agent} is revoked.")


def _id_in(given: str) -> str:
    return given.split("_")[1] if given.startswith("mnemo_") else given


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
    app.add_typer(keys, name="keys")
    app.add_typer(keyring, name="keyring")
