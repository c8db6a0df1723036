"""`mnemolog users` and `mnemolog sessions`."""

from typing import Annotated

import typer

from mnemolog.cli.options import AsJson, connect
from mnemolog.cli.output import print_json, print_table


def users(
    prefix: Annotated[str | None, typer.Option(help="Only the user ids that start with this.")] = None,
    as_json: AsJson = False,
) -> None:
    """The tenant's users. Asking is audited."""
    with connect(timeout=60.0) as client:
        found = sorted(client.users(prefix=prefix), key=lambda user: user.user_id)
    if as_json:
        return print_json(found)
    rows = ((user.user_id, user.memories, user.last_event_at) for user in found)
    return print_table(("user", "memories", "last event"), rows, "No users.")


def sessions(user: Annotated[str, typer.Option(help="Whose sessions.")], as_json: AsJson = False) -> None:
    """A user's sessions, the newest first."""
    with connect() as client:
        found = list(client.sessions(user_id=user))
    if as_json:
        return print_json(found)
    rows = ((one.session_id, one.memories, one.first_at, one.last_at) for one in found)
    return print_table(("session", "memories", "first", "last"), rows, "No sessions.")


def register(app: typer.Typer) -> None:
    app.command()(users)
    app.command()(sessions)
