"""Working state: a task's state under a key, and a conversation session's passing state."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from mnemolog.producers.http.base import OUTAGES, UNCONFIRMED, ClientBase, log
from mnemolog.producers.http.calls.memories import change_headers
from mnemolog.producers.http.plan import Plan, Send, call
from mnemolog.schemas.errors import HeldForReview, NotFound, NotYetApproved
from mnemolog.schemas.fields import HELD, parse
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.writes import SessionState, SessionStateRequest, TaskStateRequest


class StateCalls(ClientBase):
    @call
    def state(self, key: str, *, user_id: str, session_id: str | None = None) -> Plan[Memory | None]:
        """The task state under `key`, or None. The hand-off note is the key `handoff`.

        If a later write waits for a review, `held_writes` names it, and a warning is logged.
        """
        try:
            reply = yield Send("GET", "/v1/state", {"user_id": user_id, "key": key, "session_id": session_id})
        except NotYetApproved as error:
            log.warning("mnemolog: %s", error)
            return None
        except NotFound:
            return None
        memory = reply.read(Memory)
        if memory.held_writes:
            log.warning("mnemolog: this state may be outdated: %s waits for a review", memory.held_writes[0])
        return memory

    @call
    def set_state(
        self,
        key: str,
        value: Any,
        *,
        user_id: str,
        session_id: str | None = None,
        ttl: float | None = None,
        expected_version: int | None = None,
    ) -> Plan[Memory]:
        """Write task state. Raises `VersionConflict` if `expected_version` is stale; 0 means "none yet".

        Raises `HeldForReview` if the guard holds the write, since readers then still get the old state.
        """
        optional = {"session_id": session_id, "ttl": ttl, "expected_version": expected_version}
        asked = {name: given for name, given in optional.items() if given is not None}
        body = parse(TaskStateRequest, asked | {"user_id": user_id, "key": key, "value": value})
        memory = (yield Send("PUT", "/v1/state", body=body, headers=change_headers())).read(Memory)
        if memory.status in HELD:
            raise HeldForReview(f"The state is unchanged: the write is {memory.status}, as {memory.id}.")
        return memory

    @call
    def delete_state(
        self, key: str, *, user_id: str, session_id: str | None = None, expected_version: int | None = None
    ) -> Plan[bool]:
        """Delete task state, and say whether there was any.

        Release a lock with the `expected_version` that took it: if it has passed to another holder
        meanwhile, this raises `VersionConflict`.
        """
        query = {
            "user_id": user_id,
            "key": key,
            "session_id": session_id,
            "expected_version": expected_version,
        }
        held = yield from StateCalls.state.plan(self, key, user_id=user_id, session_id=session_id)
        if held is not None:
            reply = yield Send("DELETE", "/v1/state", query, headers=change_headers())
            if reply.status == HTTPStatus.ACCEPTED:
                raise HeldForReview("The state is unchanged: its deletion waits for a review.")
        return held is not None

    @call
    def session_state(self, *, user_id: str, session_id: str) -> Plan[dict[str, Any]]:
        """A session's passing state, such as the user's mood. It is empty if none is held."""
        try:
            reply = yield Send("GET", "/v1/session-state", {"user_id": user_id, "session_id": session_id})
            return reply.read(SessionState).state
        except OUTAGES as error:
            self._tolerate(error, "the session's state")
            return {}

    @call
    def set_session_state(
        self, state: Mapping[str, Any], *, user_id: str, session_id: str
    ) -> Plan[dict[str, Any]]:
        """Write a session's passing state, and give what is now held."""
        body = parse(SessionStateRequest, {"user_id": user_id, "session_id": session_id, "state": state})
        try:
            return (yield Send("PUT", "/v1/session-state", body=body)).read(SessionState).state
        except OUTAGES as error:
            self._tolerate(error, "the session's state")
            return {}

    @call
    def delete_session_state(self, *, user_id: str, session_id: str) -> Plan[None]:
        """Drop a session's passing state."""
        yield Send("DELETE", "/v1/session-state", {"user_id": user_id, "session_id": session_id})

    @call
    def end_session(self, *, user_id: str, session_id: str) -> Plan[Outcome]:
        """Say that a conversation session is over, without waiting for it to go idle."""
        body = {"user_id": user_id, "session_id": session_id}
        try:
            return (yield Send("POST", "/v1/sessions/end", body=body, headers=change_headers())).read(Outcome)
        except OUTAGES as error:
            self._tolerate(error, "ending a session")
            return Outcome(id=None, status=UNCONFIRMED, reason=str(error))
