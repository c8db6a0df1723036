"""A `BaseStore` of LangGraph's."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from mnemolog.producers.frameworks import langgraph_items as items
from mnemolog.producers.frameworks.langgraph_items import Namespace
from mnemolog.producers.frameworks.user_list import UserList
from mnemolog.producers.frameworks.writes import require_stored
from mnemolog.producers.http.base import OUTAGES
from mnemolog.producers.http.client import Client
from mnemolog.schemas.errors import InvalidRequest, NotFound, NotPermitted, VersionConflict
from mnemolog.schemas.fields import Name, Request, parse
from mnemolog.schemas.filters import MAX_CHOICES
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.recall import MAX_SUBJECTS, MAX_TOP_K

# A renewal is a write, so a read makes one only when this share of the lifetime has passed.
_RENEW_AFTER = 0.05


class _Options(Request):
    name: Name
    fields: list[str] | None


class LangGraphStore(BaseStore):
    """Keeps each item as a memory of one user, so that erasing the user erases it.

    That user is `user_id`, or the namespace's label at the place `user_label`. `fields` are the paths that a
    query searches; by default it searches the whole value. Stores of different `name`s share nothing.
    """

    supports_ttl = True

    def __init__(
        self,
        client: Client | None = None,
        *,
        user_label: int | None = None,
        user_id: str | None = None,
        name: str = "default",
        fields: Sequence[str] | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        options = parse(_Options, {"name": name, "fields": fields})
        if (user_id is None) == (user_label is None) or (user_label is not None and user_label < 0):
            raise InvalidRequest(
                "say whose items these are, so that an erasure finds them: give user_id, or user_label, "
                'which is 1 for namespaces such as ("memories", user_id)'
            )
        self.ttl_config = ttl
        self._client = client or Client()
        self._name, self._fields = options.name, options.fields
        self._user_label = user_label
        self._own = f"langgraph:{name}" if user_id is None else user_id
        self._users = UserList(self._client, self._own, f"langgraph-user/{name}")

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's stores, the reads come before the writes, and the last write of a key wins."""
        ops = list(ops)
        for op in ops:
            validate_op_namespace(op)
        results = [self._read(op) for op in ops]
        puts = list({(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}.values())
        self._put([put for put in puts if put.value is not None])
        for put in puts:
            if put.value is None and (memory := self._find(put.namespace, put.key)):
                with suppress(NotFound):
                    self._client.delete(memory.id)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            memory = self._find(op.namespace, op.key)
            if memory and op.refresh_ttl:
                self._renew(memory)
            return items.item_of(memory) if memory else None
        if isinstance(op, SearchOp):
            try:
                return self._search(op)
            except OUTAGES as error:
                self._client._tolerate(error, "a search")
                return []
        return self._namespaces(op) if isinstance(op, ListNamespacesOp) else None

    def _put(self, puts: list[PutOp]) -> None:
        events = [
            items.event_of(self._name, put, self._fields) | {"user_id": self._user_of(put.namespace)}
            for put in puts
        ]
        try:
            for user_id in dict.fromkeys(event["user_id"] for event in events):
                if user_id != self._own:
                    self._client._run(self._users.add(user_id))
        except OUTAGES as error:
            self._client._tolerate(error, "a write")
            return
        require_stored(self._client.send(events, wait=True), fail_open=self._client.fail_open)

    def _user_of(self, namespace: Namespace) -> str:
        """A namespace that is too short to name a user belongs to the store itself."""
        label = self._user_label
        return self._own if label is None or len(namespace) <= label else namespace[label]

    def _users_under(self, prefix: Namespace) -> Iterator[str]:
        """Those who may hold an item under this prefix."""
        yield self._user_of(prefix)
        more, cursor = self._user_label is not None and len(prefix) <= self._user_label, None
        while more:
            users, cursor = self._client._run(self._users.page(cursor))
            yield from users
            more = cursor is not None

    def _find(self, namespace: Namespace, key: str) -> Memory | None:
        stored_key = items.key_of(self._name, namespace, key)
        page = self._client.memories(user_id=self._user_of(namespace), key=stored_key)
        return next(iter(page.memories), None)

    def _scan(self, prefix: Namespace, users: Iterable[str]) -> Iterator[Memory]:
        keys, filters = f"langgraph/{self._name}/", items.within(self._name, prefix)
        for user_id in users:
            yield from self._client.iter_memories(user_id=user_id, key_prefix=keys, filters=filters)

    def _search(self, op: SearchOp) -> list[SearchItem]:
        """What the query finds comes first, then the other indexed items, then those with no index."""

        def wanted(memory: Memory) -> bool:
            return all(
                items.passes(items.value_of(memory).get(name), test)
                for name, test in (op.filter or {}).items()
            )

        users: Iterable[str] = self._users_under(op.namespace_prefix)
        if op.query and op.query.strip():
            users, filters = list(users), items.within(self._name, op.namespace_prefix)
            others: Iterable[Memory] = filter(wanted, self._scan(op.namespace_prefix, users))
            most = op.offset + op.limit
            if op.filter:
                # The filter is LangGraph's, so it runs here, and the service is told which items passed.
                others, most = list(others), MAX_TOP_K
                if len(others) <= MAX_CHOICES:
                    filters["id"] = {"$in": [memory.id for memory in others]}
            ranked = list(filter(wanted, self._recall(op.query, users, filters, most)))
            ordered = items.ranked_first(ranked, others)
        else:
            ordered = filter(wanted, self._scan(op.namespace_prefix, users))
        found = list(islice(ordered, op.offset, op.offset + op.limit))
        if op.refresh_ttl:
            for memory in found:
                self._renew(memory)
        return [items.search_item_of(memory) for memory in found]

    def _recall(self, query: str, users: list[str], filters: dict[str, Any], most: int) -> list[Memory]:
        found: list[Memory] = []
        for start in range(0, len(users), MAX_SUBJECTS):
            found += self._client.recall(
                query,
                user_ids=users[start : start + MAX_SUBJECTS],
                filters=filters,
                top_k=min(max(most, 1), MAX_TOP_K),
                threshold=0,
                max_tokens=0,
                level="L2",
                include_superseded=False,
            ).memories
        return sorted(found, key=lambda memory: -(memory.score or 0))

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        path = next((condition.path for condition in conditions if condition.match_type == "prefix"), ())
        prefix = tuple(takewhile(lambda label: label != "*", path))
        held = set(map(items.namespace_of, self._scan(prefix, self._users_under(prefix))))
        found = {each[: op.max_depth] for each in held if all(items.meets(each, c) for c in conditions)}
        return sorted(found)[op.offset : op.offset + op.limit]

    def _renew(self, memory: Memory) -> None:
        if (seconds := memory.metadata["ttl"]) is None or memory.expires_at is None:
            return
        if (memory.expires_at - datetime.now(UTC)).total_seconds() < seconds * (1 - _RENEW_AFTER):
            # A write in between has set a lifetime of its own, and a reader's key renews nothing.
            with suppress(VersionConflict, NotFound, NotPermitted):
                self._client.update(memory.id, expected_version=memory.version, ttl=seconds)
