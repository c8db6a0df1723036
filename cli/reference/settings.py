"""The tables of settings, one for each section."""

import json
from itertools import groupby
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from mnemolog.infra.settings import Settings, fields, variable


def settings_reference() -> str:
    lines = []
    for section, entries in groupby(fields(Settings).items(), lambda entry: entry[0].rpartition(".")[0]):
        lines += [f"## `[{section}]`" if section else "## Top level", ""]
        lines += ["| Key | Variable | Default | Meaning |", "|---|---|---|---|"]
        lines += [*(_row(name, field) for name, field in entries), ""]
    return "\n".join(lines)


def _row(name: str, field: FieldInfo) -> str:
    unset = field.default_factory is not None or field.default is None
    default = "" if unset else f"`{json.dumps(field.default, default=str)}`"
    meaning = field.description or ""
    if get_origin(field.annotation) is Literal:
        meaning += " One of " + ", ".join(f"`{each}`" for each in get_args(field.annotation)) + "."
    return f"| `{name.rpartition('.')[2]}` | `{variable(name)}` | {default} | {meaning} |"
