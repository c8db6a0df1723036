"""LangGraph's items as keyed memories, and its rules for matching them. No I/O."""

import hashlib
import json
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from langgraph.store.base import Item, MatchCondition, PutOp, SearchItem, get_text_at_path

from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.memory import Memory

Namespace = tuple[str, ...]

# An event holds both the value and the text that is searched.
_SEARCHED_CHARS = 40_000
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def key_of(store: str, namespace: Namespace, key: str) -> str:
    """A digest, since LangGraph bounds neither a namespace nor a key."""
    digest = hashlib.sha256(json.dumps([namespace, key]).encode()).hexdigest()[:32]
    return f"langgraph/{store}/{digest}"


def within(store: str, prefix: Namespace) -> dict[str, Any]:
    """The filter for a store's items under a prefix. No label holds a point, and `/` sorts just after it."""
    filters: dict[str, Any] = {"metadata.langgraph": store}
    if prefix:
        filters["metadata.namespace"] = {"$gte": ".".join(prefix) + ".", "$lt": ".".join(prefix) + "/"}
    return filters


def event_of(store: str, put: PutOp, fields: Sequence[str] | None) -> dict[str, Any]:
    value = dict(put.value or {})
    paths = fields if put.index is None else put.index or ()
    try:
        texts = _words(value) if paths is None else (t for p in paths for t in get_text_at_path(value, p))
        text = "\n".join(texts)[:_SEARCHED_CHARS].strip()
    except (TypeError, RecursionError):
        raise InvalidRequest("value: must be JSON") from None
    seconds = None if put.ttl is None else put.ttl * 60
    return {
        "key": key_of(store, put.namespace, put.key),
        # A memory's `value` is searched with its text, and its metadata is not. Recall skips working memory.
        "value": None if text else value,
        "text": text or "A LangGraph item",
        "kind": "semantic" if text else "working",
        "ttl": seconds,
        "metadata": {
            "langgraph": store,
            "namespace": "".join(f"{label}." for label in put.namespace),
            "key": put.key,
            "ttl": seconds,
            **({"value": value} if text else {}),
        },
    }


def namespace_of(memory: Memory) -> Namespace:
    return tuple(memory.metadata["namespace"].split(".")[:-1])


def value_of(memory: Memory) -> dict[str, Any]:
    value: dict[str, Any] = memory.metadata.get("value", memory.value)
    return value


def item_of(memory: Memory) -> Item:
    return Item(**_fields(memory))


def search_item_of(memory: Memory) -> SearchItem:
    return SearchItem(**_fields(memory), score=memory.score)


def ranked_first(ranked: Sequence[Memory], every: Iterable[Memory]) -> Iterator[Memory]:
    """Callers compare scores, so an indexed item always has one: 0 if the query did not find it."""
    yield from ranked
    found, unindexed = {memory.id for memory in ranked}, []
    for memory in every:
        if memory.kind == "working":
            unindexed.append(memory)
        elif memory.id not in found:
            yield memory.model_copy(update={"score": 0.0})
    yield from unindexed


def passes(found: Any, wanted: Any) -> bool:
    """Whether a value meets a filter of LangGraph's. What is no number is neither more nor less than one."""
    if isinstance(wanted, Mapping):
        if any(name.startswith("$") for name in wanted):
            return all(_compares(found, name, operand) for name, operand in wanted.items())
        return isinstance(found, dict) and all(passes(found.get(name), test) for name, test in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(found, list) and len(found) == len(wanted) and all(map(passes, found, wanted))
    return bool(found == wanted)


def meets(namespace: Namespace, condition: MatchCondition) -> bool:
    size = len(condition.path)
    if size > len(namespace):
        return False
    labels = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=True))


def _compares(found: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(found == operand) == (name == "$eq")
    if name not in _ORDERINGS:
        raise InvalidRequest(f"filter: the operators are $eq, $ne, {', '.join(_ORDERINGS)}")
    try:
        return bool(_ORDERINGS[name](float(found), float(operand)))
    except (TypeError, ValueError):
        # Texts such as ISO dates compare as they do in LangGraph's Postgres store.
        return isinstance(found, str) and isinstance(operand, str) and bool(_ORDERINGS[name](found, operand))


def _fields(memory: Memory) -> dict[str, Any]:
    return {
        "namespace": namespace_of(memory),
        "key": memory.metadata["key"],
        "value": value_of(memory),
        "created_at": memory.created_at,
        # Not the memory's own, which a renewed lifetime moves too.
        "updated_at": max(memory.time, memory.created_at),
    }


def _words(value: Any, name: str = "") -> Iterator[str]:
    """A value as lines of `name: content`, which search better than JSON does."""
    if isinstance(value, Mapping):
        for inner, item in value.items():
            yield from _words(item, str(inner))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _words(item, name)
    elif value not in (None, ""):
        yield f"{name}: {value}"
