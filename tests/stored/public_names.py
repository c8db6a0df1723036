"""Lists the public names of whichever mnemolog is imported.

`python public_names.py CHECKOUT > public_names.txt`, with a release's code, keeps those that the README, the
docs and the examples of its checkout show.
"""

import inspect
import re
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import get_args

import typer
from pydantic import BaseModel

import mnemolog
from mnemolog.cli.app import create_app
from mnemolog.infra.settings import Settings
from mnemolog.infra.workers import PROCESSORS
from mnemolog.schemas.policy import Policy
from mnemolog.service import routes


def public_names():
    """Each is a tuple: its kind, and the words that lead to it."""
    for name in (*mnemolog.__all__, "LangGraphStore", "AgentsSession"):
        yield from _python(name, getattr(mnemolog, name))
    yield from _commands(("command",), typer.main.get_command(create_app()))
    yield from _fields(("setting",), Settings)
    yield from _fields(("policy",), Policy)
    yield from (("processor", name) for name in PROCESSORS)
    for module in iter_modules(routes.__path__):
        router = getattr(import_module(f"{routes.__name__}.{module.name}"), "router", None)
        for route in router.routes if router else ():
            for method in route.methods:
                yield from _route(("route", method, route.path), route)


def _python(name, thing):
    yield "python", name
    if not inspect.isclass(thing):
        yield from _parameters(("python", name), thing)
    elif issubclass(thing, BaseModel):
        yield from (("python", name, field) for field in thing.model_fields)
    else:
        for member, value in inspect.getmembers(thing):
            ours = getattr(getattr(value, "fget", value), "__module__", None) or ""
            if ours.startswith("mnemolog") and (member == "__init__" or member[0] != "_"):
                yield "python", name, member
                yield from _parameters(("python", name, member), getattr(value, "plan", value))


def _parameters(path, function):
    for name, parameter in inspect.signature(function).parameters.items() if callable(function) else ():
        if parameter.kind == parameter.VAR_KEYWORD:  # Unpack[SomeTypedDict]
            yield from (
                (*path, key)
                for kind in get_args(parameter.annotation)
                for key in getattr(kind, "__annotations__", ())
            )
        elif name != "self" and parameter.kind != parameter.VAR_POSITIONAL:
            yield *path, name


def _commands(path, command):
    flags = (flag for each in command.params for flag in (*each.opts, *each.secondary_opts))
    yield from ((*path, flag) for flag in flags if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield *path, name
        yield from _commands((*path, name), inner)


def _fields(path, model):
    for name, field in model.model_fields.items():
        yield *path, name
        if inspect.isclass(field.annotation) and issubclass(field.annotation, BaseModel):
            yield from _fields((*path, name), field.annotation)


def _route(path, route):
    yield path
    for parameter in (*route.dependant.query_params, *route.dependant.body_params):
        kind = parameter.field_info.annotation
        is_model = inspect.isclass(kind) and issubclass(kind, BaseModel)
        yield from ((*path, name) for name in (kind.model_fields if is_model else [parameter.alias]))


if __name__ == "__main__":
    checkout = Path(sys.argv[1])
    pages = [page for pattern in ("README*", "docs/*.md", "examples/*.py") for page in checkout.glob(pattern)]
    text = "".join(page.read_text() for page in pages)
    shown = {
        "__init__",
        *re.findall(r"\w+", text),
        *re.findall(r"[\w-]+", text),
        *re.findall(r"/[\w/{}-]+", text),
    }
    print("\n".join(sorted({" ".join(name) for name in public_names() if shown.issuperset(name[1:])})))
