"""mem0's `Memory` and `AsyncMemory`, on mnemolog. It does not need mem0."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, Self, TypeVar

from mnemolog.producers.arguments import PatchFields
from mnemolog.producers.frameworks import mem0_shapes as shapes
from mnemolog.producers.frameworks.user_list import UserList
from mnemolog.producers.frameworks.writes import require_stored
from mnemolog.producers.http.base import OUTAGES, log
from mnemolog.producers.http.calls import Calls
from mnemolog.producers.http.calls.memories import PAGE_SIZE
from mnemolog.producers.http.client import AsyncClient, Client
from mnemolog.producers.http.plan import Plan, call, with_methods
from mnemolog.schemas.access import Key
from mnemolog.schemas.errors import HeldForReview, InvalidRequest, NotFound
from mnemolog.schemas.fields import HELD
from mnemolog.schemas.filters import ANY_STATUS
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.recall import MAX_TOP_K

T = TypeVar("T")
Record = dict[str, Any]
Filters = Mapping[str, Any] | None

_EVENTS = {"created": "ADD", "updated": "UPDATE", "retracted": "DELETE"}
_LONG_TERM = {"kind": {"$ne": "working"}}
_UNSET: Any = object()
_NONE = "There is no such memory."


class _Mem0:
    """The entities may be given in `filters`, as mem0 2 wants them, or as arguments, as mem0 1 did."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._users = UserList(calls, "mem0:users", "mem0-user")
        self._key: Key | None = None

    @classmethod
    def from_config(cls, config_dict: Mapping[str, Any]) -> Self:
        """mem0's settings choose its stores and models, so none of them applies here."""
        if config_dict:
            log.warning("mnemolog: mem0's config is not used; the service has its own stores and models")
        return cls()  # type: ignore[call-arg]

    @call
    def add(
        self,
        messages: str | Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        user_id: str | None = None,
        agent_id: str | None = None,
        run_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        timestamp: Any = None,
        expiration_date: date | str | None = None,
        infer: bool = True,
    ) -> Plan[dict[str, list[Record]]]:
        """With `infer` the rules extract facts from the messages; without it each is stored as it is."""
        owner, _ = shapes.scope_of(None, user_id=user_id, agent_id=agent_id, run_id=run_id)
        scopes = {"agent_id": agent_id, "run_id": run_id}
        shared = {
            "user_id": owner,
            "session_id": run_id,
            "time": timestamp,
            "valid_until": shapes.end_of(expiration_date) if expiration_date else None,
            # With these in its metadata, the same words from another run or agent are another memory.
            "metadata": {**(metadata or {}), **{name: id for name, id in scopes.items() if id}},
        }
        events = [shared | fields for fields in shapes.events_of(messages, infer)]
        try:
            if not (yield from self._own_key()).one_user:
                yield from self._users.add(owner, shapes.groups_of(agent_id, run_id))
        except OUTAGES as error:
            self._calls._tolerate(error, "a write")
            return {"results": []}
        outcomes = yield from Calls.send.plan(self._calls, events, wait=True)
        require_stored(outcomes, fail_open=self._calls.fail_open)
        results: list[Record] = []
        for outcome in outcomes:
            results += yield from self._changes(outcome)
        return {"results": results}

    @call
    def search(
        self,
        /,
        query: str,
        *,
        filters: Filters = None,
        top_k: int = 20,
        limit: int | None = None,
        threshold: float | None = None,
        rerank: bool | None = None,
        **entities: str | None,
    ) -> Plan[dict[str, list[Record]]]:
        """The best first, each with its `score`."""
        owner, conditions = shapes.scope_of(filters, **entities)
        found = yield from Calls.recall.plan(
            self._calls,
            query,
            user_id=owner,
            filters=conditions,
            top_k=min(limit or top_k, MAX_TOP_K),
            threshold=threshold,
            rerank=rerank,
            max_tokens=0,
        )
        return {"results": [shapes.record_of(memory) for memory in found.memories]}

    @call
    def get_all(
        self,
        /,
        *,
        filters: Filters = None,
        top_k: int = 20,
        limit: int | None = None,
        page: int | None = None,
        page_size: int | None = None,
        **entities: str | None,
    ) -> Plan[dict[str, Any]]:
        """The oldest first. A fact stands for the turn that it was derived from.

        With `page` or `page_size` the answer also has `count`, `next` and `previous`.
        """
        owner, conditions = shapes.scope_of(filters, **entities)
        paged, most = (page, page_size) != (None, None), limit or top_k
        page, size = 1 if page is None else page, 100 if page_size is None else page_size
        if page < 1 or size < 1:
            raise InvalidRequest("page and page_size must be 1 or more")
        memories = yield from self._list(owner, (conditions or {}) | _LONG_TERM, None if paged else most)
        records = [shapes.record_of(memory) for memory in shapes.without_source_turns(memories)]
        if not paged:
            return {"results": records[:most]}
        return {
            "count": len(records),
            "next": f"?page={page + 1}&page_size={size}" if page * size < len(records) else None,
            "previous": f"?page={page - 1}&page_size={size}" if page > 1 else None,
            "results": records[(page - 1) * size : page * size],
        }

    @call
    def get(self, memory_id: str) -> Plan[Record | None]:
        try:
            return shapes.record_of((yield from Calls.get.plan(self._calls, memory_id)))
        except NotFound:
            return None

    @call
    def update(
        self,
        memory_id: str,
        text: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        expiration_date: date | str | None = _UNSET,
        data: str | None = None,
    ) -> Plan[dict[str, str]]:
        """`metadata` is merged into what is there. An `expiration_date` of None lifts it."""
        fields: PatchFields = {}
        if (words := data if text is None else text) is not None:
            fields["text"] = words
        if expiration_date is not _UNSET:
            fields["valid_until"] = shapes.end_of(expiration_date) if expiration_date else None
        if not fields and metadata is None:
            raise InvalidRequest("give text, metadata or an expiration_date")

        def change(memory: Memory) -> PatchFields:
            return fields if metadata is None else {**fields, "metadata": {**memory.metadata, **metadata}}

        try:
            changed = yield from Calls.modify.plan(self._calls, memory_id, change)
        except NotFound:
            raise _NoSuchMemory(_NONE) from None
        if changed.status in HELD:
            raise HeldForReview(f"the update is {changed.status}, and waits for a review")
        return {"message": "Memory updated successfully!"}

    @call
    def delete(self, memory_id: str) -> Plan[dict[str, str]]:
        """Unlike mem0's, this deletes the memory's history too."""
        try:
            yield from Calls.delete.plan(self._calls, memory_id)
        except NotFound:
            raise _NoSuchMemory(_NONE) from None
        return {"message": "Memory deleted successfully!"}

    @call
    def delete_all(
        self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None
    ) -> Plan[dict[str, str]]:
        """Delete the memories one by one, of any status. `Client.erase` is faster, and proves it.

        With no `user_id`, it deletes the agent's or the run's memories of every user.
        """
        owner, conditions = shapes.scope_of(None, user_id=user_id, agent_id=agent_id, run_id=run_id)
        owners = [] if user_id else (yield from self._owners(shapes.groups_of(agent_id, run_id)[0]))
        if user_id or not (yield from self._own_key()).one_user:
            owners.append(owner)
        for each in dict.fromkeys(owners):
            yield from self._delete_matching(each, conditions or {})
        return {"message": "Memories deleted successfully!"}

    @call
    def reset(self) -> Plan[None]:
        """Delete all that `add` has stored, for every user. What other writers stored stays."""
        for owner in (yield from self._owners("all/")):
            yield from self._delete_matching(owner, shapes.OWN_MEMORIES)

    @call
    def history(self, memory_id: str) -> Plan[list[Record]]:
        try:
            return shapes.history_of((yield from Calls.history.plan(self._calls, memory_id)))
        except NotFound:
            return []

    def _own_key(self) -> Plan[Key]:
        self._key = self._key or (yield from Calls.me.plan(self._calls))
        return self._key

    def _owners(self, group: str) -> Plan[list[str]]:
        """The users that `add` has listed in a group. A key that is limited to one user has no list."""
        if (yield from self._own_key()).one_user:
            return list(filter(None, [(yield from Calls.me.plan(self._calls)).user_id]))
        found, cursor = yield from self._users.page(None, group)
        while cursor is not None:
            more, cursor = yield from self._users.page(cursor, group)
            found += more
        return found

    def _delete_matching(self, owner: str, filters: dict[str, Any]) -> Plan[None]:
        """The turns go first, and take the facts that only they hold up. A fact that another run's turn
        also states stays: deleting it would delete that turn too."""
        for facts in (False, True):
            for memory in (yield from self._list(owner, filters | ANY_STATUS, None)):
                if (memory.fact is not None) != facts:
                    continue
                turns = {"event_id": {"$in": memory.sources}, "key": None}
                if facts and (yield from self._list(owner, turns, 1)):
                    continue
                with suppress(NotFound):
                    yield from Calls.delete.plan(self._calls, memory.id)

    def _list(self, owner: str, filters: dict[str, Any], most: int | None) -> Plan[list[Memory]]:
        found: list[Memory] = []
        cursor = None
        while True:
            page = yield from Calls.memories.plan(
                self._calls, user_id=owner, filters=filters, limit=PAGE_SIZE, cursor=cursor
            )
            found += page.memories
            cursor = page.next_cursor
            # More than `most`, since a turn's facts come just after it.
            if cursor is None or (most is not None and len(shapes.without_source_turns(found)) > most):
                return found

    def _changes(self, outcome: Outcome) -> Plan[list[Record]]:
        changed: list[tuple[Memory, Record]] = []
        for touched in outcome.memories if outcome.status == "applied" else ():
            if (event := _EVENTS.get(touched.action)) is None:
                continue
            with suppress(NotFound):
                versions = (yield from Calls.history.plan(self._calls, touched.id))[: touched.version]
                entry = shapes.history_of(versions)[-1]
                record = {"id": touched.id, "memory": versions[-1].text, "event": event}
                if event == "UPDATE":
                    record["previous_memory"] = entry["old_memory"]
                changed.append((versions[-1], record))
        shown = {memory.id for memory in shapes.without_source_turns([memory for memory, _ in changed])}
        return [record for memory, record in changed if memory.id in shown]


@with_methods
class Mem0Memory(_Mem0):
    """Takes the place of `mem0.Memory`."""

    def __init__(self, client: Client | None = None) -> None:
        self._client = client or Client()
        super().__init__(self._client)

    def close(self) -> None:
        """Close the client's idle connections."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _run(self, plan: Plan[T]) -> T:
        return self._client._run(plan)


@with_methods
class AsyncMem0Memory(_Mem0):
    """Takes the place of `mem0.AsyncMemory`."""

    def __init__(self, client: AsyncClient | None = None) -> None:
        self._client = client or AsyncClient()
        super().__init__(self._client)

    def close(self) -> None:
        """Close the client's idle connections. As in mem0, this is not awaited."""
        with suppress(RuntimeError):  # with no event loop, there are none
            self._closing = asyncio.get_running_loop().create_task(self._client.close())

    async def _await(self, plan: Plan[T]) -> T:
        return await self._client._await(plan)


class _NoSuchMemory(NotFound, ValueError):
    """Code that was written for mem0 catches `ValueError`."""
