"""Reads the patterns' sources, and rewrites them for RE2, which cannot look ahead or behind."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

# Where a verb phrase has its value inside it.
GAP = "(?:GAP)"
_MACRO = re.compile(r"\{([a-z_]+)\}")
_LOOK = re.compile(r"\(\?<?[=!]")
_LEADING_LOOK = re.compile(r"^\\b\(\?:\(\?<=([^()]*)\)")


@cache
def load(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))


def expand(source: str, macros: dict[str, str]) -> str:
    source = source.strip("\n").replace("\n", "|")
    return _MACRO.sub(lambda found: f"(?:{expand(macros[found[1]], macros)})", source)


def for_scanner(source: str) -> str:
    """A pattern that RE2 takes, and that matches wherever `source` does."""
    while look := _LOOK.search(source):
        depth, end = 1, look.end()
        while depth:
            depth += {"(": 1, ")": -1}.get(source[end], 0)
            end += 2 if source[end] == "\\" else 1
        if look[0] == "(?=" and re.fullmatch(r"\)?(?:\\b)?", source[end:]):
            source = source[: look.start()] + "(?:" + source[look.end() :].removesuffix("\\b")
        else:
            source = source[: look.start()] + source[end:]
    # A counted gap multiplies the automaton's states; an open one does not.
    source = re.sub(r"\{[01],\d\d?\}\??", "*", source)
    return re.sub(r"\(\?P<\w+>|\(\?-i:", "(?:", source).replace("[A-Z", "[a-zA-Z")


def as_gate(source: str) -> str:
    """Narrower than `for_scanner`, for a pattern that is itself run wherever its gate matches."""
    return for_scanner(re.sub(r"\{1,\d\d?\}\??", "+", _LEADING_LOOK.sub(r"(?:(?:\1)", source)))
