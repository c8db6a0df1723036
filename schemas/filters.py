"""The filter language: `{"kind": "semantic", "metadata.score": {"$gte": 10}}`.

Comparisons are typed: 10 is not "10", and true is not 1. A list matches if any of its items does.
A missing field equals null. Errors never repeat a value or the name of a metadata field.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, get_args

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import EventType, Kind, Source, SpeakerRole, Visibility

MAX_CONDITIONS = 100
MAX_CHOICES = 1_000
MAX_DEPTH = 8

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", "$in", *_ORDERINGS)
_CHOICES: dict[str, tuple[str, ...]] = {
    "kind": get_args(Kind),
    "type": get_args(EventType),
    "role": get_args(SpeakerRole),
    "source": get_args(Source),
    "visibility": get_args(Visibility),
    "status": ("active", "pending", "quarantined", "superseded", "expired"),
}
_TEXTS = ("id", "agent_id", "session_id", "event_id", "sources", "speaker", "key", "intent", "entities")
_NUMBERS = ("version", "importance", "confidence", "urgency", "reinforcements")
_TIMES = ("time", "created_at", "updated_at", "expires_at")
_DOCUMENTS = ("metadata", "value")
FIELDS = (*_CHOICES, *_TEXTS, *_NUMBERS, *_TIMES, *_DOCUMENTS)
# A listing gives only active memories unless its filter names a status.
ANY_STATUS = {"status": {"$in": list(_CHOICES["status"])}}


@dataclass(frozen=True, slots=True)
class Condition:
    field: str
    path: str  # inside `metadata` or `value`, with dots; else empty
    operator: str
    operand: Any  # a tuple for `$in`; times are parsed, and entities case-folded

    @property
    def ordering(self) -> Callable[[Any, Any], Any] | None:
        return _ORDERINGS.get(self.operator)

    @property
    def values(self) -> tuple[Any, ...]:
        """What `$eq`, `$ne` and `$in` compare with."""
        return self.operand if self.operator == "$in" else (self.operand,)

    def accepts(self, found: Any) -> bool:
        """Whether a field with this content passes."""
        found = _inside(found, self.path) if self.path else found
        items = [list(found), *found] if isinstance(found, list | tuple) else [found]
        if self.field == "entities":
            items = [item.casefold() for item in found]
        if compare := self.ordering:
            return any(_type(item) is _type(self.operand) and compare(item, self.operand) for item in items)
        equal = any(item == one and _type(item) is _type(one) for item in items for one in self.values)
        return equal != (self.operator == "$ne")

    def matches(self, record: Any, now: datetime | None = None) -> bool:
        if self.field == "status" and now is not None:
            return self.accepts(record.status_at(now))
        return self.accepts(getattr(record, self.field))


@dataclass(frozen=True, slots=True)
class Filter:
    """With no parts, it matches everything."""

    joiner: Literal["$and", "$or"] = "$and"
    parts: "tuple[Filter | Condition, ...]" = ()

    def matches(self, record: Any, now: datetime | None = None) -> bool:
        """Test a `Record`. With `now`, one that is past its expiry has the status `expired`."""
        if not self.parts:
            return True
        join = all if self.joiner == "$and" else any
        return join(part.matches(record, now) for part in self.parts)

    def conditions(self) -> Iterator[Condition]:
        for part in self.parts:
            yield from part.conditions() if isinstance(part, Filter) else (part,)

    def names(self, field: str) -> bool:
        return any(condition.field == field for condition in self.conditions())


def parse_filter(filters: Any) -> Filter:
    """Validate a caller's `filters`, or raise `InvalidRequest` with the cause. None matches everything."""
    parsed = Filter() if filters is None else _parse(filters, 0)
    if sum(1 for _ in parsed.conditions()) > MAX_CONDITIONS:
        raise InvalidRequest(f"filters: has more than {MAX_CONDITIONS} conditions")
    return parsed


def _parse(filters: Any, depth: int) -> Filter:
    if not isinstance(filters, dict):
        raise InvalidRequest('filters: must be an object such as {"kind": "semantic"}')
    if depth > MAX_DEPTH:
        raise InvalidRequest(f"filters: is nested more than {MAX_DEPTH} levels deep")
    parts: list[Filter | Condition] = []
    for name, test in filters.items():
        if name in ("$and", "$or"):
            if not isinstance(test, list) or not 1 <= len(test) <= MAX_CONDITIONS:
                raise InvalidRequest(f"filters: {name} takes a list of 1 to {MAX_CONDITIONS} filters")
            parts.append(Filter(name, tuple(_parse(item, depth + 1) for item in test)))
            continue
        field, dot, path = name.partition(".")
        if field not in FIELDS or (dot and (field not in _DOCUMENTS or not path)):
            known = ", ".join(known for known in FIELDS if known != "metadata")
            raise InvalidRequest(f"filters: names an unknown field; use metadata.NAME or one of {known}")
        if field == "metadata" and not path:
            raise InvalidRequest("filters: name a field inside metadata, as in metadata.score")
        tests = test if isinstance(test, dict) else {"$eq": test}
        if not tests or any(op not in _OPERATORS for op in tests):
            raise InvalidRequest(f"filters: {field} takes a value, or an object of {', '.join(_OPERATORS)}")
        parts += [Condition(field, path, op, _operand(field, op, given)) for op, given in tests.items()]
    return Filter("$and", tuple(parts))


def _operand(field: str, op: str, given: Any) -> Any:
    if op == "$in":
        if not isinstance(given, list) or len(given) > MAX_CHOICES:
            raise InvalidRequest(f"filters: {field}: $in takes a list of at most {MAX_CHOICES} values")
        return tuple(_operand(field, "$eq", item) for item in given)
    if op in _ORDERINGS and (_type(given) not in (float, str) or field in _CHOICES):
        raise InvalidRequest(f"filters: {field}: {op} compares numbers, times or text")
    if given is None or field in _DOCUMENTS:
        return given
    if field in _TIMES:
        return _moment(field, given)
    if field in _NUMBERS:
        if _type(given) is not float:
            raise InvalidRequest(f"filters: {field} is a number")
    elif not isinstance(given, str):
        raise InvalidRequest(f"filters: {field} is text; for several values use $in")
    elif field in _CHOICES and given not in _CHOICES[field]:
        raise InvalidRequest(f"filters: {field} is one of {', '.join(_CHOICES[field])}")
    return given.casefold() if field == "entities" else given


def _moment(field: str, given: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(given)
    except (TypeError, ValueError):
        moment = None
    if moment is None or moment.tzinfo is None:
        raise InvalidRequest(f"filters: {field} is a time with an offset, such as 2026-03-01T09:00:00+08:00")
    return moment


def _type(value: Any) -> type:
    return float if type(value) is int else type(value)


def _inside(document: Any, path: str) -> Any:
    """A name that itself holds dots wins over a nested one."""
    while isinstance(document, dict):
        if path in document:
            return document[path]
        step, dot, path = path.partition(".")
        if not dot:
            break
        document = document.get(step)
    return None
