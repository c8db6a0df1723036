"""A user's memories as a model reads them: the lists behind the resources, and a summary of episodes."""

import heapq
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from mnemolog.language.terms import terms
from mnemolog.producers.http.client import AsyncClient
from mnemolog.recall.prompt import CLOSING, LOW_CONFIDENCE, OPENING, one_line
from mnemolog.schemas.memory import Memory

LINE_CHARS = 2_000
_SHOWN = {"id", "text", "kind", "key", "value", "role", "speaker", "status", "version", "time", "source"}
_SHOWN |= {"confidence", "session_id", "score", "action", "agent_id"}
# What the framework adapters keep for themselves.
_PLUMBING = ("transcript/", "langgraph/", "langgraph-user/")


def brief(memory: Memory) -> dict[str, Any]:
    return memory.model_dump(mode="json", include=_SHOWN, exclude_none=True)


def fenced(memories: Sequence[Memory], above: str | None = None) -> str:
    """As a recall's `context`, with the ids that the other tools take."""
    lines = [f"{one_line(above)}\n"] if above else []
    for memory in memories:
        low = "low " if memory.confidence < LOW_CONFIDENCE else ""
        labels = [f"id {memory.id}", f"version {memory.version}", memory.time.date().isoformat()]
        labels += [memory.source, f"{low}confidence {memory.confidence:.2g}"]
        labels += [] if memory.status == "active" else [memory.status]
        who = None if memory.fact else memory.speaker or (memory.role if memory.role != "user" else None)
        text = f"{who}: {memory.text}" if who else memory.text
        cut = "…" if len(text) > LINE_CHARS else ""
        lines.append(f"- [{', '.join(labels)}] {one_line(text[:LINE_CHARS])}{cut}\n")
    return OPENING + "".join(lines) + CLOSING


def since(days: float) -> dict[str, Any]:
    return {"time": {"$gte": (datetime.now(UTC) - timedelta(days=days)).isoformat()}}


async def working(client: AsyncClient, user_id: str) -> list[Memory]:
    return await _top(client, user_id, {"kind": "working"}, 50, lambda memory: memory.updated_at)


async def profile(client: AsyncClient, user_id: str) -> list[Memory]:
    return await _top(client, user_id, {"kind": "semantic"}, 100, lambda one: (one.importance, one.time))


async def episodes(
    client: AsyncClient, user_id: str, most: int = 20, filters: dict[str, Any] | None = None
) -> list[Memory]:
    """The latest, newest first. A short period is tried first, since a list starts from the oldest."""
    found: list[Memory] = []
    for period in (since(2), since(60), {}):
        conditions = {"$and": [{"kind": "episodic"} | period, filters or {}]}
        found = await _top(client, user_id, conditions, most, lambda memory: memory.time)
        if len(found) == most:
            break
    return found


def gist(memories: Sequence[Memory], most: int) -> list[Memory]:
    """An extractive summary: the episodes that add the most new terms for their weight, in order of time."""
    left = {place: set(terms(memory.text[:LINE_CHARS])) for place, memory in enumerate(memories)}
    chosen: list[Memory] = []
    while left and len(chosen) < most:
        # The root, so that a long episode does not win by its length alone.
        best = max(left, key=lambda place: len(left[place]) ** 0.5 * memories[place].importance)
        chosen.append(memories[best])
        said = left.pop(best)
        left = {place: found - said for place, found in left.items() if found - said}
    return sorted(chosen, key=lambda memory: memory.time)


async def _top(
    client: AsyncClient, user_id: str, filters: dict[str, Any], most: int, rank: Callable[[Memory], Any]
) -> list[Memory]:
    kept: list[tuple[Any, int, Memory]] = []
    place = 0
    async for memory in client.iter_memories(user_id=user_id, filters=filters):
        if memory.kind != "working" or not (memory.key or "").startswith(_PLUMBING):
            place += 1
            push = heapq.heappush if len(kept) < most else heapq.heappushpop
            push(kept, (rank(memory), place, memory))
    return [memory for *_, memory in sorted(kept, reverse=True)]
