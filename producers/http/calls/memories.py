"""Reading, changing and deleting memories by id, and listing them."""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Unpack

from mnemolog.producers.arguments import PatchFields
from mnemolog.producers.http.base import ClientBase
from mnemolog.producers.http.plan import Pages, Pause, Plan, Send, call, paged, segment
from mnemolog.schemas.errors import InvalidRequest, VersionConflict
from mnemolog.schemas.event import new_id
from mnemolog.schemas.fields import parse
from mnemolog.schemas.memory import History, Memory, MemoryPage, Version
from mnemolog.schemas.network import backoff
from mnemolog.schemas.reads import Clock, Moments, Session, Sessions, User, Users
from mnemolog.schemas.writes import Patch

PAGE_SIZE = 200

Order = Literal["oldest", "newest"]


class MemoryCalls(ClientBase):
    @call
    def memories(
        self,
        *,
        user_id: str | None,
        key: str | None = None,
        key_prefix: str | None = None,
        filters: Mapping[str, Any] | None = None,
        as_of: datetime | str | None = None,
        known_at: datetime | str | None = None,
        order: Order | None = None,
        search: str | None = None,
        count: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Plan[MemoryPage]:
        """One page of a user's memories, or with None of the tenant's. `next_cursor` leads to the next."""
        query: dict[str, Any] = {"user_id": user_id, "key": key, "key_prefix": key_prefix, "filters": filters}
        query |= {"as_of": as_of, "known_at": known_at, "limit": limit, "cursor": cursor}
        query |= {"order": order, "search": search, "count": count or None}
        if user_id is None:
            query["visibility"] = "tenant"
        return (yield Send("GET", "/v1/memories", query)).read(MemoryPage)

    @paged
    def iter_memories(
        self,
        *,
        user_id: str | None,
        key: str | None = None,
        key_prefix: str | None = None,
        filters: Mapping[str, Any] | None = None,
        as_of: datetime | str | None = None,
        known_at: datetime | str | None = None,
        order: Order | None = None,
        search: str | None = None,
    ) -> Pages[Memory]:
        """All of a user's memories, fetched a page at a time."""

        def fetch(cursor: str | None) -> Plan[tuple[Sequence[Memory], str | None]]:
            page = yield from MemoryCalls.memories.plan(
                self,
                user_id=user_id,
                key=key,
                key_prefix=key_prefix,
                filters=filters,
                as_of=as_of,
                known_at=known_at,
                order=order,
                search=search,
                limit=PAGE_SIZE,
                cursor=cursor,
            )
            return page.memories, page.next_cursor

        return fetch

    @paged
    def users(self, *, prefix: str | None = None, page_size: int = PAGE_SIZE) -> Pages[User]:
        """The tenant's users, in no particular order. It needs a compliance or admin key, and is audited."""

        def fetch(cursor: str | None) -> Plan[tuple[Sequence[User], str | None]]:
            query = {"prefix": prefix or None, "limit": page_size, "cursor": cursor}
            page = (yield Send("GET", "/v1/users", query)).read(Users)
            return page.users, page.next_cursor

        return fetch

    @paged
    def sessions(self, *, user_id: str, page_size: int = PAGE_SIZE) -> Pages[Session]:
        """A user's sessions, the newest first."""

        def fetch(cursor: str | None) -> Plan[tuple[Sequence[Session], str | None]]:
            query = {"user_id": user_id, "limit": page_size, "cursor": cursor}
            page = (yield Send("GET", "/v1/sessions", query)).read(Sessions)
            return page.sessions, page.next_cursor

        return fetch

    @call
    def moments(
        self, *, user_id: str | None, clock: Clock = "known_at", limit: int | None = None
    ) -> Plan[Moments]:
        """The times at which a user's memories changed, to give as `known_at` or `as_of`."""
        query = {"user_id": user_id, "clock": clock, "limit": limit}
        return (yield Send("GET", "/v1/moments", query)).read(Moments)

    @call
    def get(
        self, id: str, *, as_of: datetime | str | None = None, known_at: datetime | str | None = None
    ) -> Plan[Memory]:
        """A memory as it is, as it was true at `as_of`, or as it was known at `known_at`."""
        path = f"/v1/memories/{segment(id)}"
        if as_of is not None or known_at is not None:
            return (yield Send("GET", path, {"as_of": as_of, "known_at": known_at})).read(Memory)
        cached = self._cache.take(id)
        reply = yield Send("GET", path, headers={"if-none-match": cached.headers["etag"]} if cached else {})
        if cached and reply.status == 304:
            reply = cached
        memory = reply.read(Memory)
        self._cache.keep(id, reply)
        return memory

    @call
    def update(
        self, id: str, *, expected_version: int | None = None, **changes: Unpack[PatchFields]
    ) -> Plan[Memory]:
        """Change some fields, as a new version. Raises `VersionConflict` if `expected_version` is stale.

        A change that the guard holds for a review gives the held memory, `pending` or `quarantined`.
        """
        patch, headers = parse(Patch, changes), change_headers(expected_version)
        self._cache.take(id)
        return (yield Send("PATCH", f"/v1/memories/{segment(id)}", body=patch, headers=headers)).read(Memory)

    @call
    def modify(
        self, id: str, change: Callable[[Memory], PatchFields], *, timeout: float = 60.0
    ) -> Plan[Memory]:
        """Read a memory and write the fields that `change` gives for it, with no update lost.

        If another writer gets in between, `change` is called again on the new version, for up to
        `timeout` seconds; then `VersionConflict` is raised.
        """
        deadline = time.monotonic() + timeout
        conflicts = 0
        while True:
            memory = yield from MemoryCalls.get.plan(self, id)
            fields = change(memory)
            try:
                return (
                    yield from MemoryCalls.update.plan(self, id, expected_version=memory.version, **fields)
                )
            except VersionConflict:
                if time.monotonic() >= deadline:
                    raise
            conflicts += 1
            yield Pause(backoff(conflicts, first=0.005, most=0.2))

    @call
    def delete(self, id: str, *, expected_version: int | None = None) -> Plan[None]:
        """Delete a memory with its history, and the facts that only it held up."""
        path = f"/v1/memories/{segment(id)}"
        self._cache.take(id)
        yield Send("DELETE", path, headers=change_headers(expected_version))

    @call
    def history(self, id: str) -> Plan[list[Version]]:
        """A memory's versions, oldest first."""
        versions: list[Version] = []
        cursor: str | None = "1"
        while cursor is not None:
            asked = {"limit": PAGE_SIZE, "cursor": cursor}
            page = (yield Send("GET", f"/v1/memories/{segment(id)}/history", asked)).read(History)
            versions += page.versions
            cursor = page.next_cursor
        return versions


def change_headers(expected_version: int | None = None) -> dict[str, str]:
    """All tries of a change carry one idempotency key, so it takes effect once."""
    headers = {"idempotency-key": new_id()}
    if expected_version is not None:
        if type(expected_version) is not int:
            raise InvalidRequest("expected_version: must be a whole number")
        headers["if-match"] = f'"{expected_version}"'
    return headers
