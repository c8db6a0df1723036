"""The users for whom an adapter has stored something, for the calls that span users."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mnemolog.producers.frameworks.writes import require_stored
from mnemolog.producers.http.calls import Calls
from mnemolog.producers.http.plan import Plan
from mnemolog.schemas.errors import NotFound

_MOST_KNOWN = 100_000


class UserList:
    """The list must not outlast an erasure. So each user holds a marker, and the adapter's own user, `owner`,
    lists the markers' ids, which name nobody. An erasure takes the marker, and the entry then leads nowhere.
    """

    def __init__(self, calls: Calls, owner: str, marker_key: str) -> None:
        self._calls = calls
        self._owner = owner
        self._marker_key = marker_key
        self._listed: set[str] = set()

    def add(self, user_id: str, groups: Sequence[str] = ("",)) -> Plan[None]:
        """Comes before the user's own writes, so that a crash leaves none unlisted."""
        page = yield from Calls.memories.plan(self._calls, user_id=user_id, key=self._marker_key)
        marker = next((memory.id for memory in page.memories), None)
        if marker is None:
            [marker] = yield from self._write(user_id, {self._marker_key: True})
        keys = {f"{self._marker_key}/{group}{marker}" for group in groups} - self._listed
        if marker and keys and all((yield from self._write(self._owner, dict.fromkeys(keys, marker)))):
            if len(self._listed) >= _MOST_KNOWN:
                self._listed.clear()
            self._listed |= keys

    def page(self, cursor: str | None, group: str = "") -> Plan[tuple[list[str], str | None]]:
        """Some of a group's users, and the cursor for the next."""
        prefix, users = f"{self._marker_key}/{group}", []
        page = yield from Calls.memories.plan(
            self._calls, user_id=self._owner, key_prefix=prefix, cursor=cursor
        )
        for entry in page.memories:
            with suppress(NotFound):
                if user_id := (yield from Calls.get.plan(self._calls, entry.value)).user_id:
                    users.append(user_id)
        return users, page.next_cursor

    def _write(self, user_id: str, values: dict[str, Any]) -> Plan[list[str | None]]:
        shared = {"user_id": user_id, "text": "An entry of an adapter's list of users", "kind": "working"}
        events = [shared | {"key": key, "value": value} for key, value in values.items()]
        outcomes = yield from Calls.send.plan(self._calls, events, wait=True)
        require_stored(outcomes, fail_open=False)
        return [outcome.memory_id for outcome in outcomes]
