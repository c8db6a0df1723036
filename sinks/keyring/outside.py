"""The outside sinks that each tenant has registered, under sinks/TENANT/NAME."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from mnemolog.schemas.erasure import SINKS, Deletion
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.outside import Order, OutsideSink, SinkRequest
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import Store

# Every one has an order in each record of the delete topic.
MAX_SINKS = 32


class Outside:
    def __init__(self, store: Store, root: Root) -> None:
        self._store = store
        self._root = root

    def register(self, tenant: str, name: str, request: SinkRequest) -> OutsideSink:
        if name.lower() in SINKS:
            raise InvalidRequest(f"name: {name} is one of mnemolog's own sinks; choose another")
        earlier = self.get(tenant, name)
        if earlier is None and len(self.names(tenant)) >= MAX_SINKS:
            raise InvalidRequest(f"A tenant may have {MAX_SINKS} outside sinks: remove one first.")
        since = earlier.registered_at if earlier else datetime.now(UTC)
        scopes = list(dict.fromkeys(("user", "tenant", *request.scopes)))
        sink = OutsideSink(name=name, public_key=request.public_key, scopes=scopes, registered_at=since)
        self._store.put(f"sinks/{tenant}/{name}", sink.model_dump(mode="json"))
        return sink

    def remove(self, tenant: str, name: str) -> None:
        self._store.delete(f"sinks/{tenant}/{name}")

    def get(self, tenant: str, name: str) -> OutsideSink | None:
        entry = self._store.get(f"sinks/{tenant}/{name}")
        return OutsideSink(**entry) if entry else None

    def names(self, tenant: str) -> list[str]:
        return self._store.names(f"sinks/{tenant}")

    def of_tenant(self, tenant: str, scope: str | None = None) -> list[OutsideSink]:
        found = (self.get(tenant, name) for name in self.names(tenant))
        return [sink for sink in found if sink and (scope is None or scope in sink.scopes)]

    def orders(
        self, sinks: Iterable[OutsideSink], deletion: Deletion, subject_id: str, **what: Any
    ) -> dict[str, str]:
        """Each sink's order, which only that sink can open. `what` is the user id, and any narrowing."""
        known = deletion.model_dump(include={"tenant", "scope", "agent_id", "reference", "requested_at"})
        return {
            sink.name: Order(
                erasure_id=deletion.id,
                subject=subject_id,
                token=self._root.receipt_token(deletion.id, subject_id, sink.name),
                **known,
                **what,
            ).seal(sink.public_key, self._root.signing_key)
            for sink in sinks
        }
