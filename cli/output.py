"""How commands print. Users' text is never read as markup, and cannot steer the terminal."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import typer
from pydantic_core import to_json

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return "" if value is None else _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value))


def print_json(value: object) -> None:
    """JSON allows some controls unescaped, but a terminal obeys them."""
    typer.echo(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", to_json(value, indent=2).decode()))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name.upper(), overflow="fold") for name in headers), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # one row a line, for grep
    console.print(table if table.row_count else Text(empty))
