"""A user's memories as a model reads them: the lists behind the resources, and a summary of episodes."""

import heapq
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from mnemolog.language.terms import terms
from mnemolog.producers.frameworks.tools import brief
from mnemolog.producers.frameworks.writes import ADAPTER_KEYS
from mnemolog.producers.http.calls import Calls
from mnemolog.producers.http.plan import Plan
from mnemolog.recall.prompt import CLOSING, LOW_CONFIDENCE, OPENING, one_line, safe_text
from mnemolog.schemas.memory import Memory

LINE_CHARS = 2_000
_CHANGES = ["state_change", "correction"]
# A turn that changes something is a lasting memory, and a story without it would be false.
EPISODES = {"$or": [{"kind": "episodic"}, {"type": {"$in": _CHANGES}, "key": None}]}
# A later episode that shares this much of an earlier one's terms may have overtaken it.
_SAME_MATTER = 1 / 3


def fenced(memories: Sequence[Memory], above: str | None = None, max_chars: int = LINE_CHARS) -> str:
    """As a recall's `context`, with the ids that the other tools take."""
    lines = [f"{one_line(above)}\n"] if above else []
    for memory in memories:
        low = "low " if memory.confidence < LOW_CONFIDENCE else ""
        labels = [f"id {memory.id}", f"version {memory.version}", memory.time.date().isoformat()]
        labels += [memory.source, f"{low}confidence {memory.confidence:.2g}"]
        labels += [] if memory.status == "active" else [memory.status]
        labels += ["corrected later"] if memory.corrected_later else []
        who = None if memory.fact else memory.speaker or (memory.role if memory.role != "user" else None)
        text = f"{who}: {memory.text}" if who else memory.text
        cut = "…" if len(text) > max_chars else ""
        lines.append(f"- [{', '.join(labels)}] {safe_text(text[:max_chars])}{cut}\n")
    return OPENING + "".join(lines) + CLOSING


def since(days: float) -> dict[str, Any]:
    return {"time": {"$gte": (datetime.now(UTC) - timedelta(days=days)).isoformat()}}


def working(client: Calls, user_id: str) -> Plan[dict[str, Any]]:
    found = yield from _top(client, user_id, {"kind": "working"}, 50, lambda memory: memory.updated_at)
    return {"memories": list(map(brief, found))}


def recent(client: Calls, user_id: str) -> Plan[dict[str, Any]]:
    return {"memories": list(map(brief, (yield from episodes(client, user_id))))}


def profile(client: Calls, user_id: str, most: int = 100) -> Plan[dict[str, Any]]:
    found = yield from Calls.profile.plan(client, user_id, limit=most)
    entries = [one.model_dump(mode="json", exclude={"sources"}, exclude_none=True) for one in found.entries]
    return {"memories": entries, "fields": found.fields}


def fenced_profile(profile: dict[str, Any]) -> str:
    fields = profile["fields"].items()
    lines = [f"{name}: {orjson.dumps(value).decode()}" for name, value in fields if value is not None]
    for one in profile["memories"]:
        labels = f"id {one['id']}, {one['time'][:10]}, {one['topic']}, about {one['about']}"
        lines.append(f"- [{labels}] {one['text'][:LINE_CHARS]}")
    if not lines:
        return "Nothing is known yet."
    return OPENING + "".join(f"{one_line(line)}\n" for line in lines) + CLOSING


def episodes(
    client: Calls, user_id: str, most: int = 20, filters: dict[str, Any] | None = None
) -> Plan[list[Memory]]:
    """The latest, newest first. A short period is tried first, since a list is in order of storage."""
    found: list[Memory] = []
    for period in (since(2), since(60), {}):
        conditions = {"$and": [EPISODES | period, filters or {}]}
        found = yield from _top(client, user_id, conditions, most, lambda memory: memory.time)
        if len(found) == most:
            break
    return found


def gist(newest_first: Sequence[Memory], most: int) -> list[Memory]:
    """An extractive summary, in order of time: the episodes that add the most new terms for their weight.

    None is quoted without the latest word on the same matter.
    """
    said = [set(terms(memory.text[:LINE_CHARS])) for memory in newest_first]

    def last_word_on(place: int) -> int:
        for later, memory in enumerate(newest_first[:place]):
            needed = 1 if memory.type in _CHANGES else _SAME_MATTER * len(said[place])
            if newest_first[place].id in memory.links or len(said[later] & said[place]) >= max(needed, 1):
                return later
        return place

    left = dict(enumerate(said))
    chosen: dict[int, None] = {}
    while left and len(chosen) < most:
        # The root, so that a long episode does not win by its length alone.
        chain = [max(left, key=lambda place: len(left[place]) ** 0.5 * newest_first[place].importance)]
        while (later := last_word_on(chain[-1])) != chain[-1]:
            chain.append(later)
        chosen |= dict.fromkeys(reversed(chain))
        covered = set().union(*(said[place] for place in chain))
        left = {place: new for place, found in left.items() if (new := found - covered)}
    return [newest_first[place] for place in sorted(list(chosen)[:most], reverse=True)]


def _top(
    client: Calls, user_id: str, filters: dict[str, Any], most: int, rank: Callable[[Memory], Any]
) -> Plan[list[Memory]]:
    """Of two that rank alike, the one that was stored later comes first."""
    kept: list[Memory] = []
    cursor = None
    while True:
        page = yield from Calls.memories.plan(
            client, user_id=user_id, filters=filters, limit=500, cursor=cursor
        )
        shown = [
            one
            for one in page.memories
            if one.kind != "working" or not (one.key or "").startswith(ADAPTER_KEYS)
        ]
        kept = heapq.nlargest(most, shown[::-1] + kept, key=rank)
        if (cursor := page.next_cursor) is None:
            return kept
