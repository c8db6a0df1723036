"""The tenant's policy."""

import json
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from mnemolog.cli.options import connect
from mnemolog.cli.output import print_json, printable
from mnemolog.schemas.errors import InvalidRequest

policy = typer.Typer(help="Show or change the policy of the key's tenant.", no_args_is_help=True)


@policy.command()
def show(
    defaults: Annotated[bool, typer.Option("--defaults", help="Also what the tenant has not set.")] = False,
    _: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print the policy as JSON."""
    from mnemolog.schemas.policy import Policy

    with connect() as client:
        current = client.policy()
    print_json(Policy.model_validate(current) if defaults else current)


@policy.command("set")
def change(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="TOML or JSON.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Reset whatever the file does not name.")
    ] = False,
    weaken: Annotated[
        bool, typer.Option("--weaken", help="Let a shorter list turn protections off.")
    ] = False,
) -> None:
    """Change the fields that a file names, with no restart. The difference goes to standard error."""
    import orjson

    try:
        text = file.read_text("utf-8-sig")
        wanted = orjson.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except UnicodeDecodeError:
        raise InvalidRequest(f"{file} is not UTF-8: save it as that.") from None
    except RecursionError:
        raise InvalidRequest(f"{file} is nested too deeply.") from None
    except ValueError as error:
        raise InvalidRequest(f"{file} cannot be read: {error}") from None
    with connect() as client:
        now = client.change_policy(wanted, replace=replace, weaken=weaken)
    for line in _described(now.pop("change")):
        typer.echo(printable(line), err=True)
    print_json(now)


def _described(change: dict[str, Any]) -> Iterator[str]:
    shown = partial(json.dumps, ensure_ascii=False)
    for one in change["differences"]:
        yield f"{one['field']}: {shown(one['before'])} -> {shown(one['after'])}"
    if not change["differences"]:
        yield "Nothing changed."
    if change["expiring"] or change["expiring_more"]:
        count = f"{'At least ' if change['expiring_more'] else ''}{change['expiring']:,}"
        yield f"{count} stored memories expire now. They stay in the archive for upkeep.delete_after."
    for field, kept in change["kept_on"].items():
        yield f"{field}: {', '.join(kept)} stay on. Add --weaken to turn them off."


def register(app: typer.Typer) -> None:
    app.add_typer(policy, name="policy")
