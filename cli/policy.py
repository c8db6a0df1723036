"""The tenant's policy."""

import tomllib
from pathlib import Path
from typing import Annotated

import typer

from mnemolog.cli.output import print_json
from mnemolog.schemas.errors import InvalidRequest

policy = typer.Typer(help="Show or replace the policy of the key's tenant.", no_args_is_help=True)


@policy.command()
def show(
    defaults: Annotated[bool, typer.Option("--defaults", help="Also what the tenant has not set.")] = False,
    _: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print the policy as JSON."""
    from mnemolog.producers.client import Client
    from mnemolog.schemas.policy import Policy

    with Client() as client:
        current = client.policy()
    print_json(Policy.model_validate(current) if defaults else current)


@policy.command("set")
def replace(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="TOML or JSON.")]) -> None:
    """Replace the policy with a file's. It takes effect at once, with no restart."""
    import orjson

    from mnemolog.producers.client import Client

    try:
        text = file.read_text("utf-8-sig")
        wanted = orjson.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except UnicodeDecodeError:
        raise InvalidRequest(f"{file} is not UTF-8: save it as that.") from None
    except ValueError as error:
        raise InvalidRequest(f"{file} cannot be read: {error}") from None
    with Client() as client:
        print_json(client.set_policy(wanted))


def register(app: typer.Typer) -> None:
    app.add_typer(policy, name="policy")
