"""A memory service of Google's Agent Development Kit."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from google.adk.events import Event
from google.adk.memory.base_memory_service import BaseMemoryService, SearchMemoryResponse
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session
from google.genai.types import Content, Part

from mnemolog.producers.frameworks.writes import require_stored
from mnemolog.producers.http.base import OUTAGES, log
from mnemolog.producers.http.client import AsyncClient
from mnemolog.schemas.errors import InvalidRequest, NotFound
from mnemolog.schemas.fields import HELD
from mnemolog.schemas.memory import Memory

_APP = "adk_app"
_TURN = "adk/"
# `outcomes` gives these for an id that it does not know, as well.
_NOT_STORED = ("accepted", "rejected", "erased")
# `preload_memory` puts the texts between tags of this name.
_FENCE = re.compile(r"<(?=\s*/?\s*PAST_CONVERSATIONS)", re.IGNORECASE)


class AdkMemoryService(BaseMemoryService):
    """Keeps what is said as turns of ADK's user, so that erasing that user erases them.

    A search gives up to `top_k` memories that score at least `threshold`. It finds what the same app stored,
    or with `all_apps` all that the key may see of the user.
    """

    def __init__(
        self,
        client: AsyncClient | None = None,
        *,
        top_k: int = 10,
        threshold: float | None = None,
        all_apps: bool = False,
    ) -> None:
        self._client = client or AsyncClient()
        self._top_k, self._threshold, self._all_apps = top_k, threshold, all_apps

    async def add_session_to_memory(self, session: Session) -> None:
        await self.add_events_to_memory(
            app_name=session.app_name, user_id=session.user_id, events=session.events, session_id=session.id
        )

    async def add_events_to_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        events: Sequence[Event],
        session_id: str | None = None,
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        """An event is stored once, however often it is added, and does not come back once it is deleted."""
        session_id, metadata = session_id or None, {**(custom_metadata or {}), _APP: app_name}
        shared = {"user_id": user_id, "session_id": session_id, "metadata": metadata}
        try:
            turns = {
                _id_of(app_name, event): _said(event.content, event.author) | {"time": _time_of(event)}
                for event in await self._rewind(app_name, user_id, session_id, events)
                if not event.partial and _text_of(event.content)
            }
            # Apps add the whole session after every turn, so only its new end is sent.
            known = await self._client.outcomes(list(turns), user_id=user_id)
        except OUTAGES as error:
            self._client._tolerate(error, "a write")
            return
        new = [id for id, outcome in zip(turns, known, strict=True) if outcome.status in _NOT_STORED]
        outcomes = await self._client.send([shared | turns[id] | {"id": id} for id in new], wait=True)
        # The session keeps such a turn, so an exception would come again with every later one.
        for outcome in outcomes:
            if outcome.status in (*HELD, "erased"):
                log.warning("mnemolog: a turn is %s: %s", outcome.status, outcome.reason)
        others = (outcome for outcome in outcomes if outcome.status not in (*HELD, "erased"))
        require_stored(others, fail_open=self._client.fail_open)

    async def add_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        memories: Sequence[MemoryEntry],
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Entries with one `id` are versions of one memory."""
        if not all(_text_of(entry.content) for entry in memories):
            raise InvalidRequest("memories: each needs a part with text")
        events = [
            _said(entry.content, entry.author)
            | {
                "user_id": user_id,
                "key": f"adk/{_digest(app_name, entry.id)}" if entry.id else None,
                "time": _parse_time(entry.timestamp) if entry.timestamp else None,
                "metadata": {**(custom_metadata or {}), **entry.custom_metadata, _APP: app_name},
            }
            for entry in memories
        ]
        require_stored(await self._client.send(events, wait=True), fail_open=self._client.fail_open)

    async def search_memory(self, *, app_name: str, user_id: str, query: str) -> SearchMemoryResponse:
        if not query.strip():
            return SearchMemoryResponse()
        found = await self._client.recall(
            query,
            user_id=user_id,
            filters=None if self._all_apps else {f"metadata.{_APP}": app_name},
            top_k=self._top_k,
            threshold=self._threshold,
            max_tokens=0,
        )
        return SearchMemoryResponse(memories=list(map(_entry_of, found.memories)))

    async def delete_memory(self, *, app_name: str, user_id: str, memory_id: str | None = None) -> None:
        """Takes an id that a search gave. Another user's or another app's is left alone."""
        if memory_id:
            with suppress(NotFound):
                memory = await self._client.get(memory_id)
                if memory.user_id == user_id and (self._all_apps or memory.metadata.get(_APP) == app_name):
                    await self._client.delete(memory_id)

    async def _rewind(
        self, app_name: str, user_id: str, session_id: str | None, events: Sequence[Event]
    ) -> list[Event]:
        """The events that no rewind took back. What was stored of the others is deleted."""
        live: list[Event] = []
        for place, event in enumerate(events):
            if not (invocation := event.actions.rewind_before_invocation_id):
                live.append(event)
                continue
            turns = await self._turns_before(event, app_name, user_id, session_id)
            begun = [turn.time for turn in turns if turn.event_id.startswith(_prefix(app_name, invocation))]
            given = [each for each in events[:place] if each.invocation_id == invocation]
            if not (begun or given):
                continue
            start = min(begun + list(map(_time_of, given)))
            live = [each for each in live if _time_of(each) < start]
            for turn in turns:
                if turn.time >= start:
                    with suppress(NotFound):
                        await self._client.delete(turn.id)
        return live

    async def _turns_before(
        self, event: Event, app_name: str, user_id: str, session_id: str | None
    ) -> list[Memory]:
        """Not a turn that was said more than once, which the other time still holds up."""
        filters = {f"metadata.{_APP}": app_name, "session_id": session_id, "key": None, "reinforcements": 0}
        before = {"time": {"$lte": _time_of(event).isoformat()}}
        found = self._client.iter_memories(user_id=user_id, filters=filters | before)
        return [turn async for turn in found if turn.event_id.startswith(_TURN)]


def _digest(*names: str) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:32]


def _prefix(app_name: str, invocation_id: str) -> str:
    """A turn's id names its invocation, which is all that a rewind gives."""
    return f"{_TURN}{_digest(app_name, invocation_id)}/"


def _id_of(app_name: str, event: Event) -> str:
    return _prefix(app_name, event.invocation_id) + _digest(event.id)


def _time_of(event: Event) -> datetime:
    return datetime.fromtimestamp(event.timestamp, UTC)


def _parse_time(text: str) -> datetime:
    """With no offset it is local time, as ADK writes it."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except ValueError:
        raise InvalidRequest("timestamp: must be ISO 8601, such as 2026-03-01T09:00:00+08:00") from None


def _text_of(content: Content | None) -> str:
    parts = (content and content.parts) or ()
    return "\n".join(part.text for part in parts if part.text and not part.thought).strip()


def _said(content: Content | None, author: str | None) -> dict[str, Any]:
    """ADK names the author `user`, or after the agent."""
    is_agents = author != "user" if author else content is not None and content.role == "model"
    whose = {"role": "assistant", "speaker": author or None} if is_agents else {"role": "user"}
    return whose | {"text": _text_of(content)}


def _entry_of(memory: Memory) -> MemoryEntry:
    """`preload_memory` shows a model no metadata, so a warning goes in the text."""
    outdated = "corrected later" if memory.corrected_later else memory.status != "active" and memory.status
    text = _FENCE.sub("&lt;", f"[{outdated}] {memory.text}" if outdated else memory.text)
    return MemoryEntry(
        id=memory.id,
        content=Content(role="model" if memory.role == "assistant" else "user", parts=[Part(text=text)]),
        author=memory.speaker or memory.role or "user",
        timestamp=memory.time.isoformat(),
        custom_metadata={name: value for name, value in memory.metadata.items() if name != _APP},
    )
