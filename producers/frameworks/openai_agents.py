"""A `Session` of the OpenAI Agents SDK.

The transcript is working memory, which recall skips: each item is its JSON text under a key of its own,
in several parts if it is long. What the user and the assistant say is also sent as ordinary turns.
"""

import asyncio
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool, SessionSettings, TResponseInputItem
from agents.memory import SessionABC
from agents.tool_context import ToolContext

from mnemolog.producers.frameworks.content import spoken_text
from mnemolog.producers.frameworks.tools import AsyncMemoryTools
from mnemolog.producers.frameworks.writes import require_stored
from mnemolog.producers.http.base import OUTAGES
from mnemolog.producers.http.client import AsyncClient
from mnemolog.schemas.errors import InvalidRequest, NotFound
from mnemolog.schemas.event import new_id
from mnemolog.schemas.fields import HELD
from mnemolog.schemas.memory import Memory

_PART_CHARS = 64_000
_DELETES_AT_ONCE = 16
# A transcript with a gap in it would be refused by the model's API.
_LIVE = {"status": {"$in": ["active", *HELD]}}


@dataclass(frozen=True, slots=True)
class _Stored:
    id: str
    parts: list[Memory]

    @property
    def is_whole(self) -> bool:
        return len(self.parts) == int(self.parts[0].metadata["parts"])

    def item(self) -> TResponseInputItem:
        return json.loads("".join(part.value for part in self.parts))  # type: ignore[no-any-return]


class AgentsSession(SessionABC):
    """One conversation of one user. Items come back exactly as given. `ttl` limits their life, in seconds.

    With `remember`, what is said also becomes long-term memory, which `tools()` lets an agent search.
    """

    def __init__(
        self,
        session_id: str,
        *,
        user_id: str,
        client: AsyncClient | None = None,
        remember: bool = True,
        ttl: float | None = None,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = SessionSettings().resolve(session_settings)
        self._user_id = user_id
        self._client = client or AsyncClient()
        self._tools = AsyncMemoryTools(self._client, user_id=user_id, session_id=session_id)
        self._remember = remember
        self._ttl = ttl
        self._prefix = f"transcript/{hashlib.sha256(session_id.encode()).hexdigest()[:32]}/"

    def tools(self) -> list[FunctionTool]:
        """`recall_memory` and `remember` for this user, to give to an `Agent`."""

        async def invoke(context: ToolContext[Any], arguments: str) -> str:
            return await self._tools.dispatch(context.tool_name, arguments)

        return [
            FunctionTool(tool["name"], tool["description"], tool["parameters"], invoke)
            for tool in self._tools.definitions("responses")
        ]

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The latest `limit` items, oldest first."""
        if limit is None:
            limit = SessionSettings().resolve(self.session_settings).limit
        try:
            whole = [stored for stored in await self._stored() if stored.is_whole]
        except OUTAGES as error:
            self._client._tolerate(error, "the conversation so far")
            return []
        start = 0 if limit is None or limit < 0 else max(len(whole) - limit, 0)
        return [stored.item() for stored in whole[start:]]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        events = [event for item in items for event in self._events(item)]
        outcomes = await self._client.send(events, wait=True)
        # A turn that the pipeline refuses is still in the transcript, which is all that the caller asked for.
        parts = [outcome for event, outcome in zip(events, outcomes, strict=True) if "key" in event]
        # A held part is read back like any other.
        require_stored((part for part in parts if part.status not in HELD), fail_open=self._client.fail_open)

    async def pop_item(self) -> TResponseInputItem | None:
        """Take back the latest item, and the turn that was remembered of it."""
        for stored in reversed(await self._stored()):
            # Of two callers at once, the one who deletes the first part has the item.
            if stored.is_whole and await self._delete(stored.parts[0]):
                turn = {"event_id": stored.id, "key": None, "reinforcements": 0}
                turns = self._client.iter_memories(user_id=self._user_id, filters=turn)
                await self._delete_all(stored.parts[1:] + [memory async for memory in turns])
                return stored.item()
        return None

    async def clear_session(self) -> None:
        """Delete the transcript. Long-term memories stay."""
        await self._delete_all([part for stored in reversed(await self._stored()) for part in stored.parts])

    def _events(self, item: Any) -> Iterator[dict[str, Any]]:
        id, text = new_id(), _as_json(item)
        scope = {"user_id": self._user_id, "session_id": self.session_id}
        starts = range(0, len(text), _PART_CHARS)
        for place, start in enumerate(starts):
            yield scope | {
                "key": f"{self._prefix}{id}/{place}",
                "value": text[start : start + _PART_CHARS],
                "text": "A transcript item",
                "kind": "working",
                "ttl": self._ttl,
                "metadata": {"item": id, "parts": len(starts)},
            }
        speaks = self._remember and isinstance(item, dict) and item.get("role") in ("user", "assistant")
        if speaks and (said := spoken_text(item.get("content"))) and not said.isspace():
            yield scope | {"id": id, "role": item["role"], "text": said}

    async def _stored(self) -> list[_Stored]:
        found: dict[str, _Stored] = {}
        parts = self._client.iter_memories(user_id=self._user_id, key_prefix=self._prefix, filters=_LIVE)
        async for part in parts:
            id = part.metadata["item"]
            found.setdefault(id, _Stored(id, [])).parts.append(part)
        return list(found.values())

    async def _delete(self, memory: Memory) -> bool:
        try:
            await self._client.delete(memory.id)
        except NotFound:
            return False
        return True

    async def _delete_all(self, memories: list[Memory]) -> None:
        for start in range(0, len(memories), _DELETES_AT_ONCE):
            await asyncio.gather(*map(self._delete, memories[start : start + _DELETES_AT_ONCE]))


def _as_json(item: object) -> str:
    """Text, since a stored value has its names sorted and its numbers and depth bounded."""
    try:
        text = json.dumps(item, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError):
        raise InvalidRequest("items: each must be JSON, such as `to_input_item()` gives") from None
    # Half a surrogate pair can only lie inside a string, where its escape means the same.
    return text.encode(errors="backslashreplace").decode()
