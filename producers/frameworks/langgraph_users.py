"""Which user holds a LangGraph namespace, and which users a store has."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mnemolog.producers.frameworks.langgraph_items import Namespace
from mnemolog.producers.frameworks.writes import require_stored
from mnemolog.producers.http.client import Client
from mnemolog.schemas.errors import InvalidRequest, NotFound
from mnemolog.schemas.event import MAX_TTL_SECONDS

_MOST_KNOWN = 100_000


class Users:
    """A search across users needs a list of them, and that list must not outlast an erasure.

    So each user holds a marker, and the store's own subject lists the markers' ids, which name nobody.
    An erasure takes the marker with it, and the entry then leads nowhere.
    """

    def __init__(self, client: Client, store: str, user_id: str | None, label: int | None) -> None:
        if (user_id is None) == (label is None) or (label is not None and label < 0):
            raise InvalidRequest(
                "say whose items these are, so that an erasure finds them: give user_id, or user_label, "
                'which is 1 for namespaces such as ("memories", user_id)'
            )
        self._client = client
        self._label = label
        self._own = f"langgraph:{store}" if user_id is None else user_id
        self._marker = f"langgraph-user/{store}"
        self._listed: set[str] = set()

    def of(self, namespace: Namespace) -> str:
        """A namespace that is too short to name a user belongs to the store itself."""
        return self._own if self._label is None or len(namespace) <= self._label else namespace[self._label]

    def under(self, prefix: Namespace) -> Iterator[str]:
        """Those who may hold an item under this prefix."""
        yield self.of(prefix)
        if self._label is not None and len(prefix) <= self._label:
            for entry in self._client.iter_memories(user_id=self._own, key_prefix=f"{self._marker}/"):
                with suppress(NotFound):
                    if user_id := self._client.get(entry.value).user_id:
                        yield user_id

    def enrol(self, user_id: str) -> None:
        """Comes before the user's items are written, so that a crash leaves none unlisted."""
        if user_id == self._own:
            return
        held = self._client.memories(user_id=user_id, key=self._marker).memories
        marker = held[0].id if held else self._write(user_id, self._marker, True)
        if (
            marker
            and marker not in self._listed
            and self._write(self._own, f"{self._marker}/{marker}", marker)
        ):
            if len(self._listed) >= _MOST_KNOWN:
                self._listed.clear()
            self._listed.add(marker)

    def _write(self, user_id: str, key: str, value: Any) -> str | None:
        outcome = self._client.remember(
            "A LangGraph user", user_id=user_id, key=key, value=value, kind="working", ttl=MAX_TTL_SECONDS
        )
        require_stored([outcome], fail_open=False)
        return outcome.memory_id
