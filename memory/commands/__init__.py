"""Commands: the changes that are not an agent's own words. They travel and are logged as events do."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from mnemolog.memory.commands.command import Command
from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.fields import parse


@cache
def _by_op() -> dict[str, type[Command]]:
    """Every class of this package's modules that names an `op`."""
    modules = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    classes = (each for module in modules for each in vars(module).values() if isinstance(each, type))
    return {each.op: each for each in classes if issubclass(each, Command) and "op" in vars(each)}


def parse_command(fields: dict[str, Any]) -> Command:
    if fields.get("op") not in _by_op():
        raise SetupRequired("A newer service sent a command that this worker does not know: upgrade it.")
    return parse(_by_op()[fields["op"]], {name: value for name, value in fields.items() if name != "op"})
