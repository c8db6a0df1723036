"""A mapping: JMESPath expressions that turn a value of any shape into the fields of events."""

import os
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.parser import ParsedResult

from mnemolog.producers.importers.functions import Functions
from mnemolog.producers.importers.rows import UnknownShape, Unreadable
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import Request, parse

MAX_MAPPING_BYTES = 64 * 1024
_SHIPPED = files("mnemolog.producers.importers") / "mappings"

# A row, after the values that it was found in, the outermost first.
Lineage = tuple[Any, ...]


class _Document(Request):
    when: str | None = None
    rows: str | list[str] = []  # noqa: RUF012
    skip: str | None = None
    trace: str | None = None
    event: dict[str, str | dict[str, str]]


class Mapping:
    """`when` recognises a value, `rows` finds the rows in it, `skip` leaves a row out, and `event` gives each
    field. `trace` names a row's trace, and says that each trace repeats the conversation so far."""

    def __init__(self, text: str) -> None:
        try:
            document = parse(_Document, tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InvalidRequest(f"--map: is not valid TOML: {error}") from None
        except InvalidRequest as error:
            raise InvalidRequest(f"--map: {error}") from None
        self.names: set[str] = set()  # of all the fields that it reads
        levels = [document.rows] if isinstance(document.rows, str) else document.rows
        self._rows = [self._compiled("rows", level) for level in levels]
        self._tests = {
            name: self._compiled(name, source)
            for name in ("when", "skip", "trace")
            if (source := getattr(document, name))
        }
        self._when_names = _first_names(self._tests["when"].parsed) if "when" in self._tests else set()
        self._fields: dict[str, ParsedResult] = {}
        for field, source in document.event.items():
            if field not in Event.model_fields or (isinstance(source, dict) and field != "metadata"):
                raise InvalidRequest(f"--map: event.{field} is not a field of an event; try metadata.NAME")
            named = (
                {f"{field}.{n}": s for n, s in source.items()}
                if isinstance(source, dict)
                else {field: source}
            )
            self._fields |= {name: self._compiled(name, each) for name, each in named.items()}
        if not {"text", "key"} & self._fields.keys():
            raise InvalidRequest("--map: [event] needs text or key")

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> "Mapping":
        """From a file, or one that is shipped by its name."""
        if source in shipped() and not Path(source).is_file():
            return shipped()[str(source)]
        try:
            with Path(source).open(encoding="utf-8-sig") as file:
                text = file.read(MAX_MAPPING_BYTES + 1)
        except OSError as error:
            raise InvalidRequest(
                f"--map: cannot read it ({error.strerror}). Give a file, or one of {', '.join(shipped())}"
            ) from None
        except ValueError:
            raise InvalidRequest("--map: must be a TOML file in UTF-8") from None
        if len(text) > MAX_MAPPING_BYTES:
            raise InvalidRequest(f"--map: is longer than {MAX_MAPPING_BYTES:,} characters")
        return cls(text)

    @property
    def has_rows(self) -> bool:
        return bool(self._rows)

    @property
    def field_names(self) -> list[str]:
        return list(self._fields)

    @property
    def repeats_history(self) -> bool:
        return "trace" in self._tests

    def recognises(self, value: dict[str, Any]) -> bool:
        """Whether it applies unasked. Most rows have none of the fields that its `when` starts from."""
        return not self._when_names.isdisjoint(value) and self.accepts(value)

    def accepts(self, value: Any) -> bool:
        try:
            return "when" not in self._tests or _is_true(self._test("when", (value,)))
        except Unreadable:
            return False

    def groups(self, whole: Lineage) -> list[list[Lineage] | Unreadable]:
        """The rows, grouped by the value that they were found in: a conversation, as a rule. In the place
        of one that cannot be read is its fault."""
        groups: list[list[Lineage] | Unreadable] = [[whole]]
        for level in self._rows:
            faults = [group for group in groups if isinstance(group, Unreadable)]
            found = [
                (row, _rows_in(level, row)) for group in groups if isinstance(group, list) for row in group
            ]
            if found and all(rows is None for _, rows in found):
                raise UnknownShape("has nothing where the mapping's `rows` looks")
            groups = [*faults]
            for row, rows in found:
                groups.append(
                    rows if isinstance(rows, Unreadable) else [(*row, one) for one in _listed(rows)]
                )
        return groups

    def skips(self, row: Lineage) -> bool:
        return "skip" in self._tests and _is_true(self._test("skip", row))

    def trace_of(self, row: Lineage) -> Any:
        return self._test("trace", row)

    def fields(self, row: Lineage) -> dict[str, Any]:
        """A field whose expression gives null is left out."""
        found = {name: _search(name, expression, row) for name, expression in self._fields.items()}
        return {name: value for name, value in found.items() if value is not None}

    def _test(self, name: str, row: Lineage) -> Any:
        return _search(name, self._tests[name], row)

    def _compiled(self, name: str, source: str) -> ParsedResult:
        try:
            expression = jmespath.compile(source)
        except (JMESPathError, RecursionError) as error:
            hint = "a name with spaces or letters beyond ASCII goes in double quotes, within single ones"
            raise InvalidRequest(f"--map: {name} is not a JMESPath expression ({hint}): {error}") from None
        self.names |= _names(expression)
        for node in _nodes(expression.parsed):
            if node["type"] == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
                raise InvalidRequest(f"--map: {name} calls {node['value']}(), which is not a function")
        return expression


@cache
def shipped() -> dict[str, Mapping]:
    """By name. One with a `when` applies by itself; the others must be named."""
    found = sorted((file for file in _SHIPPED.iterdir() if file.name.endswith(".toml")), key=lambda f: f.name)
    return {file.name.removesuffix(".toml"): Mapping(file.read_text(encoding="utf-8")) for file in found}


def _search(name: str, expression: ParsedResult, row: Lineage) -> Any:
    """JMESPath's own messages quote the value, which is a user's text."""
    try:
        return expression.search(row[-1], jmespath.Options(custom_functions=Functions(row)))
    except Unreadable as error:
        raise type(error)(f"{name}: {error}") from None
    except JMESPathTypeError as error:
        raise Unreadable(f"{name}: {error.function_name}() was given a value of the wrong type") from None
    except (ValueError, TypeError, RecursionError, OverflowError):
        raise Unreadable(f"{name}: the mapping's expression does not fit this row") from None


def _rows_in(level: ParsedResult, row: Lineage) -> Any:
    try:
        return _search("rows", level, row)
    except UnknownShape:
        raise
    except Unreadable as fault:
        return fault


def _is_true(value: Any) -> bool:
    """As in JMESPath, where 0 is true."""
    return value is not False and value not in (None, "", [], {})


def _listed(rows: Any) -> list[Any]:
    return rows if isinstance(rows, list) else [] if rows is None else [rows]


def _names(expression: ParsedResult) -> set[str]:
    return {node["value"] for node in _nodes(expression.parsed) if node["type"] == "field"}


def _first_names(node: Any) -> set[str]:
    """As `_names`, less those that are only reached past another."""
    if not isinstance(node, dict):
        return set()
    if node["type"] == "field":
        return {node["value"]}
    children = (
        node["children"][:1] if node["type"] in ("and_expression", "subexpression") else node["children"]
    )
    return {name for child in children for name in _first_names(child)}


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)
