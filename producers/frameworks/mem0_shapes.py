"""mem0's records and filters, to and from mnemolog's."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time
from typing import Any

from mnemolog.producers.frameworks.content import spoken_text
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import new_id
from mnemolog.schemas.memory import Memory, Version

KEY_PREFIX = "mem0/"
# The ids of the adapter's events start with this, so that `reset` can tell its memories from others.
EVENT_PREFIX = "mem0-"
OWN_MEMORIES = {
    "$or": [
        {"event_id": {"$gte": EVENT_PREFIX, "$lt": "mem0."}},
        {"key": {"$gte": KEY_PREFIX, "$lt": "mem00"}},
    ]
}
ENTITIES = ("user_id", "agent_id", "run_id")

_OPERATORS = ("eq", "ne", "gt", "gte", "lt", "lte", "in")
_FIELDS = {"run_id": "session_id", "actor_id": "speaker", "role": "role"}
_FIELDS |= {"created_at": "created_at", "updated_at": "updated_at"}


def owner_of(user_id: Any, agent_id: Any, run_id: Any) -> str | None:
    """mem0 lets an agent or a run own memories; here each then stands in as a user."""
    if user_id not in (None, ""):
        return str(user_id)
    return f"agent:{agent_id}" if agent_id else f"run:{run_id}" if run_id else None


def groups_of(agent_id: Any, run_id: Any) -> list[str]:
    """Where the list of users holds one with memories of this agent and run: the narrowest group first.

    A group is four digits of a hash, which is enough to narrow a search and too little to name anyone.
    """
    named = [str(id).encode(errors="replace") for id in (run_id, agent_id) if id]
    return [*(f"{hashlib.sha256(id).hexdigest()[:4]}/" for id in named), "all/"]


def end_of(day: date | str) -> datetime:
    """mem0 shows a memory all through its expiration date, by UTC."""
    try:
        return datetime.combine(date.fromisoformat(str(day)[:10]), time.max, UTC)
    except ValueError:
        raise InvalidRequest("expiration_date: must be a date such as 2026-03-01") from None


def events_of(messages: Any, infer: bool) -> Iterator[dict[str, Any]]:
    """The fields of an event for each message in which something is said. mem0 skips system prompts."""
    if isinstance(messages, str):
        messages = {"role": "user", "content": messages}
    for message in messages if isinstance(messages, list | tuple) else [messages]:
        if not isinstance(message, Mapping):
            raise InvalidRequest("messages: must be text, a message with role and content, or a list of them")
        role, text = message.get("role", "user"), spoken_text(message.get("content"))
        if text and not text.isspace() and role not in ("system", "developer"):
            key = None if infer else f"{KEY_PREFIX}{new_id()}"
            yield {
                "id": EVENT_PREFIX + new_id(),
                "text": text,
                "role": role,
                "speaker": message.get("name"),
                "key": key,
            }


def without_source_turns(memories: Sequence[Memory]) -> list[Memory]:
    """Leaves out the turns that a fact among these was derived from."""
    sources = {source for memory in memories if memory.fact for source in memory.sources}
    return [memory for memory in memories if memory.key or memory.fact or memory.event_id not in sources]


def record_of(memory: Memory) -> dict[str, Any]:
    metadata = {name: value for name, value in memory.metadata.items() if name != "run_id"}
    optional = {"agent_id": metadata.pop("agent_id", None), "run_id": memory.session_id}
    optional |= {"actor_id": memory.speaker, "role": memory.role, "score": memory.score}
    if memory.user_id != owner_of(None, optional["agent_id"], memory.session_id):
        optional["user_id"] = memory.user_id
    return {
        "id": memory.id,
        "memory": memory.text,
        "hash": hashlib.md5(memory.text.encode(), usedforsecurity=False).hexdigest(),
        "metadata": metadata or None,
        "created_at": memory.created_at.isoformat(),
        "updated_at": memory.updated_at.isoformat(),
    } | {name: value for name, value in optional.items() if value is not None}


def history_of(versions: list[Version]) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    for version in versions:
        # A late event joins the history without ever being the current value.
        if version.action == "backfilled":
            continue
        gone = version.action in ("retracted", "redacted")
        old = entries[-1]["new_memory"] if entries else None
        entries.append(
            {
                "id": f"{version.id}-{version.version}",
                "memory_id": version.id,
                "old_memory": old,
                "new_memory": None if gone else version.text,
                "event": "DELETE" if gone else "ADD" if old is None else "UPDATE",
                "created_at": version.created_at.isoformat(),
                "updated_at": version.updated_at.isoformat(),
                "is_deleted": gone,
                "actor_id": version.speaker,
                "role": version.role,
            }
        )
    return entries


def scope_of(filters: Mapping[str, Any] | None, **entities: str | None) -> tuple[str, dict[str, Any] | None]:
    """The user that mem0's `filters` name, and the rest of them in mnemolog's filter language."""
    if unknown := sorted(entities.keys() - set(ENTITIES)):
        raise InvalidRequest(f"{unknown[0]}: is not a supported argument")
    terms = _conjuncts(filters or {}) + [(name, id) for name, id in entities.items() if id is not None]
    named = {
        name: test for name, test in terms if name in ENTITIES and isinstance(test, str | int) and test != "*"
    }
    owner = owner_of(*map(named.get, ENTITIES))
    if owner is None or any(name == "user_id" and test != named.get(name) for name, test in terms):
        raise InvalidRequest("name exactly one user_id, or else an agent_id or a run_id")
    conditions = [_condition(name, test) for name, test in terms if name != "user_id"]
    return owner, {"$and": conditions} if conditions else None


def _conjuncts(filters: Mapping[str, Any]) -> list[tuple[str, Any]]:
    if not isinstance(filters, Mapping):
        raise InvalidRequest('filters: each must be an object such as {"user_id": "alice"}')
    terms: list[tuple[str, Any]] = []
    for name, test in filters.items():
        if name == "AND":
            terms += [term for part in _listed(name, test) for term in _conjuncts(part)]
        elif name == "metadata" and isinstance(test, Mapping):
            terms += [(f"metadata.{inner}", value) for inner, value in test.items()]
        else:
            terms.append((name, test))
    return terms


def _listed(operator: str, operand: Any) -> Sequence[Any]:
    if not isinstance(operand, list | tuple):
        raise InvalidRequest(f"filters: {operator} takes a list")
    return operand


def _condition(name: str, test: Any) -> dict[str, Any]:
    if name == "OR":
        return {
            "$or": [
                {"$and": [_condition(*term) for term in _conjuncts(part)]} for part in _listed(name, test)
            ]
        }
    if name in ("NOT", "user_id"):
        raise InvalidRequest("filters: NOT is not supported, nor user_id inside OR; use ne or nin")
    field = _FIELDS.get(name) or f"metadata.{name.removeprefix('metadata.')}"
    if test == "*":
        return {field: {"$ne": None}}
    tests = test if isinstance(test, Mapping) else {"in" if isinstance(test, list) else "eq": test}
    conditions = []
    for operator, operand in tests.items():
        if field in ("created_at", "updated_at"):
            operand = [*map(_moment, operand)] if isinstance(operand, list) else _moment(operand)
        if operator == "nin":
            conditions += [{field: {"$ne": one}} for one in _listed(operator, operand)]
        elif operator in _OPERATORS:
            conditions.append({field: {f"${operator}": operand}})
        else:
            raise InvalidRequest(f"filters: the operators are {', '.join(_OPERATORS)} and nin")
    return {"$and": conditions} if conditions else {}


def _moment(given: Any) -> str:
    """mem0 takes a date, or a time with no offset, as UTC."""
    try:
        moment = datetime.fromisoformat(str(given))
    except ValueError:
        raise InvalidRequest("filters: a time must be in ISO 8601, such as 2026-03-01") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
