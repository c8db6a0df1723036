"""The functions that a mapping may call, beside JMESPath's own."""

import hashlib
import json
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any

from jmespath import functions
from jmespath.functions import signature

from mnemolog.producers.importers.rows import UnknownShape, Unreadable
from mnemolog.producers.importers.spans import Span, read_spans


class Functions(functions.Functions):
    def __init__(self, row: tuple[Any, ...]) -> None:
        self._row = row

    @signature()
    def _func_parent(self) -> Any:
        """The value in which `rows` found this row."""
        return self._row[-2] if len(self._row) > 1 else None

    @signature()
    def _func_grandparent(self) -> Any:
        return self._row[-3] if len(self._row) > 2 else None

    @signature({"types": []})
    def _func_from_json(self, text: Any) -> Any:
        """What a string of JSON holds. Any other value stays as it is."""
        return from_json(text)

    @signature({"types": ["string", "null"]})
    def _func_from_html(self, html: str | None) -> str:
        """The text of an HTML fragment, a paragraph to a line."""
        page = _PageText()
        page.feed(html or "")
        page.close()
        return "\n".join(filter(None, (" ".join(line.split()) for line in "".join(page.parts).split("\0"))))

    @signature({"types": ["string"]})
    def _func_digest(self, text: str) -> str:
        """32 hex digits, for a key or an id."""
        return hashlib.sha256(ascii(text).encode()).hexdigest()[:32]

    @signature({"types": ["object"]}, {"types": ["string"]})
    def _func_branch(self, nodes: dict[str, Any], leaf: str) -> list[Any]:
        """The nodes from the root of a tree to one leaf. They are given by id, and name their `parent`."""
        path: list[Any] = []
        id: Any = leaf
        while id is not None:
            if not isinstance(id, str) or not isinstance(nodes.get(id), dict) or len(path) == len(nodes):
                raise Unreadable("branch() found a node that is missing, or is its own ancestor")
            path.append(nodes[id])
            id = nodes[id].get("parent")
        return path[::-1]

    @signature({"types": []}, {"types": []})
    def _func_turns(self, prompt: Any, reply: Any) -> list[Any]:
        """The messages of one call to a model, from its input and its output."""
        return turns_of_call(prompt, reply)[0]

    @signature({"types": ["object"]})
    def _func_spans(self, export: dict[str, Any]) -> list[Span]:
        """The spans in an export of OTLP JSON."""
        return read_spans(export)


def from_json(text: Any) -> Any:
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        raise Unreadable("has text that should be JSON, and is not or is cut short") from None


def turns_of_call(prompt: Any, reply: Any) -> tuple[list[dict[str, Any]], int]:
    """The messages, and how many of them are the input."""
    asked, answered = _messages(prompt, "user"), _messages(reply, "assistant")
    # A graph's output is its whole state, which starts with the input.
    if len(answered) > len(asked) and _contents(answered[: len(asked)]) == _contents(asked):
        return answered, len(asked)
    return asked + answered, len(asked)


def _contents(messages: list[dict[str, Any]]) -> list[Any]:
    return [one.get("content", one.get("parts")) for one in messages]


def _messages(given: Any, role: str) -> list[dict[str, Any]]:
    if isinstance(given, str) and given.startswith(("[{", '{"')):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if isinstance(given, dict) and isinstance(choices := given.get("choices"), list) and choices:
        given = choices[0].get("message") if isinstance(choices[0], dict) else choices
    if isinstance(given, dict):
        given = given.get("messages", [given])
    if given is None or isinstance(given, str):
        return [{"role": role, "content": given}] if given else []
    said = {"content", "parts", "tool_calls"}
    if not isinstance(given, list) or not all(isinstance(one, dict) and said & one.keys() for one in given):
        raise UnknownShape("has an input or an output that is neither text nor messages")
    return [one if "role" in one or "type" in one else one | {"role": role} for one in given]


class _PageText(HTMLParser):
    _BLOCKS = frozenset({"p", "br", "div", "li", "tr", "td", "h1", "h2", "h3", "h4", "blockquote", "pre"})

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden = tag in ("script", "style")
        self.parts.append("\0" * (tag in self._BLOCKS))

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False
        self.parts.append("\0" * (tag in self._BLOCKS))

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.parts.append(data)
