"""Commands: the changes that are not an agent's own words. They travel and are logged as events do."""

from typing import Any

from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.fields import parse
from mnemolog.stream_processors.rules.commands.command import Command
from mnemolog.stream_processors.rules.commands.deleting import DeleteMemory
from mnemolog.stream_processors.rules.commands.feedback import GiveFeedback
from mnemolog.stream_processors.rules.commands.patching import PatchMemory
from mnemolog.stream_processors.rules.commands.sessions import EndSession

_COMMANDS: tuple[type[Command], ...] = (
    DeleteMemory,
    EndSession,
    GiveFeedback,
    PatchMemory,
)
_BY_OP = {command.op: command for command in _COMMANDS}


def parse_command(fields: dict[str, Any]) -> Command:
    if fields.get("op") not in _BY_OP:
        raise SetupRequired(
            "A newer service sent a command that this worker does not know: upgrade the worker."
        )
    return parse(_BY_OP[fields["op"]], {name: value for name, value in fields.items() if name != "op"})
