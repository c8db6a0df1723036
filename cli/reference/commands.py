"""The table of commands, from their help."""

from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from mnemolog.cli.app import create_app


def command_reference() -> str:
    rows = _rows(get_command(create_app()), ())
    return "\n".join(("| Command | Does | Options |", "|---|---|---|", *rows, ""))


def _rows(group: Any, path: tuple[str, ...]) -> Iterator[str]:
    for name, command in group.commands.items():
        is_group = hasattr(command, "commands")
        if not is_group or command.invoke_without_command:
            yield _row(command, (*path, name))
        if is_group:
            yield from _rows(command, (*path, name))


def _row(command: Any, path: tuple[str, ...]) -> str:
    arguments = [_argument(each) for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each.param_type_name == "option" and not each.hidden]
    flags = [f"`{flag}`" for each in options for flag in (max(each.opts, key=len), *each.secondary_opts)]
    does = " ".join(command.help.partition("\n\n")[0].split())
    return f"| `{' '.join((*path, *arguments))}` | {does} | {' '.join(flags)} |"


def _argument(argument: Any) -> str:
    name: str = argument.name.upper() + ("..." if argument.nargs == -1 else "")
    return name if argument.required else f"[{name}]"
