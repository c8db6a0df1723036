"""The calls to a model in OpenTelemetry's spans, given as OTLP JSON: in a file, a record or a request."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypedDict

from mnemolog.producers.importers.names import WORDS
from mnemolog.producers.importers.rows import UnknownShape

_NAMES = WORDS["spans"]
# After its prefix and the message's number, an attribute of a flattened list is its role or some of its text.
_FLATTENED = {
    side: re.compile(
        rf"(?:{'|'.join(map(re.escape, _NAMES[f'flat_{side}']))})\.(\d{{1,6}})\.(?:message\.)?"
        r"(?:(role)|content|contents\.(\d{1,6})\.message_content\.text)"
    )
    for side in ("input", "output")
}


class Span(TypedDict):
    """`input` and `output` are messages, or a string of JSON that holds them, or None."""

    trace: str
    user: Any
    session: Any
    start: int | None  # Unix nanoseconds
    end: int | None
    input: Any
    output: Any


def read_spans(export: Any) -> list[Span]:
    """In the order in which they began. A span takes its user and session from the nearest span above it
    that is in the same export and names one, or else from its resource."""
    try:
        found = list(_with_attributes(export))
        parents = {_place(span, "spanId"): _place(span, "parentSpanId") for span, _, _ in found}
        users, sessions = (
            _inherited({_place(span, "spanId"): _first(own, name) for span, own, _ in found}, parents)
            for name in ("user", "session")
        )
        spans = [
            Span(
                trace=_place(span, "spanId")[0],
                user=_first(own, "user") or users.get(_place(span, "parentSpanId")) or _first(shared, "user"),
                session=_first(own, "session")
                or sessions.get(_place(span, "parentSpanId"))
                or _first(shared, "session"),
                start=int(span.get("startTimeUnixNano") or 0) or None,
                end=int(span.get("endTimeUnixNano") or 0) or None,
                input=_first(own, "input") or _unflattened(own, "input"),
                output=_first(own, "output") or _unflattened(own, "output"),
            )
            for span, own, shared in found
        ]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise UnknownShape("is not an export of OTLP spans") from None
    return sorted(spans, key=lambda span: span["start"] or 0)


def _with_attributes(export: Any) -> Iterator[tuple[Any, dict[str, Any], dict[str, Any]]]:
    """Each span, with its attributes and its events', and with its resource's."""
    for resource in export.get("resourceSpans") or ():
        shared = _attributes((resource.get("resource") or {}).get("attributes"))
        for scope in resource.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                holders = [*(span.get("events") or ()), span]
                pairs = [pair for holder in holders for pair in holder.get("attributes") or ()]
                yield span, _attributes(pairs), shared


def _attributes(pairs: Any) -> dict[str, Any]:
    return {pair.get("key", ""): _plain(pair.get("value") or {}) for pair in pairs or ()}


def _plain(value: dict[str, Any]) -> Any:
    """From OTLP's `AnyValue`."""
    if "arrayValue" in value:
        return [_plain(item) for item in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values"))
    return str(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


def _first(attributes: dict[str, Any], field: str) -> Any:
    return next(filter(None, map(attributes.get, _NAMES[field])), None)


def _place(span: Any, id: str) -> tuple[str, str | None]:
    """A span that has no id is nobody's parent."""
    return (span.get("traceId") or "").lower(), (span.get(id) or "").lower() or (
        None if id == "spanId" else ""
    )


def _inherited(named: dict[Any, Any], parents: dict[Any, Any]) -> dict[Any, Any]:
    """Hands each value down to the spans below it that have none."""
    children = defaultdict(list)
    for child, parent in parents.items():
        children[parent].append(child)
    found = {place: value for place, value in named.items() if value}
    waiting = list(found)
    while waiting:
        for child in children.pop(parent := waiting.pop(), ()):
            if child not in found:
                found[child] = found[parent]
                waiting.append(child)
    return found


def _unflattened(attributes: dict[str, Any], side: str) -> list[dict[str, Any]] | None:
    roles: dict[int, Any] = {}
    texts: defaultdict[int, dict[int, Any]] = defaultdict(dict)
    for name, value in attributes.items():
        if match := _FLATTENED[side].fullmatch(name):
            if match[2]:
                roles[int(match[1])] = value
            elif value not in _NAMES["hidden"]:
                texts[int(match[1])][int(match[3] or -1)] = value
    return [
        ({"role": roles[number]} if number in roles else {})
        | {"parts": [text for _, text in sorted(texts[number].items())]}
        for number in sorted(roles.keys() | texts.keys())
    ] or None
