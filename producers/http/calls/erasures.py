"""Asking for an erasure and following it; the stores of a company's own that take part."""

import time
from collections.abc import Sequence
from typing import Any

from mnemolog.producers.http.base import ClientBase
from mnemolog.producers.http.plan import Pages, Pause, Plan, Send, call, paged, segment
from mnemolog.schemas.certificate import SigningKey
from mnemolog.schemas.erasure import (
    DRY_RUN,
    FINISHED,
    Erasure,
    ErasureRequest,
    Erasures,
    Mentions,
    MentionsRequest,
    Scope,
)
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import new_id
from mnemolog.schemas.fields import parse
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.network import backoff
from mnemolog.schemas.outside import OutsideSink, OutsideSinks, SinkRequest


class ErasureCalls(ClientBase):
    @call
    def erase(
        self,
        *,
        scope: Scope = "user",
        user_id: str | None = None,
        memory_id: str | None = None,
        memory_ids: Sequence[str] | None = None,
        session_id: str | None = None,
        agent_id: str | None = None,
        tenant: str | None = None,
        reference: str | None = None,
        dry_run: bool = False,
        wait: bool = True,
        timeout: float = 60.0,
    ) -> Plan[Erasure]:
        """Erase a user, or another `scope`, from every store. An outage is raised even in fail-open mode.

        With `wait` it returns once the status is `purged` or `no_data`, or as it stands after `timeout`
        seconds. A `reference` is made up if none is given, since that is what makes a retry harmless.
        `memory_ids`, from `mentions`, go with the user. A `dry_run` only gives `counts`. Look at `warning`.
        """
        deadline = time.monotonic() + timeout
        named = {"user_id": user_id, "memory_id": memory_id, "session_id": session_id, "agent_id": agent_id}
        given: dict[str, Any] = named | {"tenant": tenant, "memory_ids": memory_ids, "dry_run": dry_run}
        asked = {name: value for name, value in given.items() if value is not None}
        asked |= {"scope": scope, "reference": new_id() if reference is None else reference}
        body = parse(ErasureRequest, asked | {"wait": wait, "timeout": min(self._service_wait, timeout)})
        self._cache.clear()
        erasure = first = (yield Send("POST", "/v1/erasures", body=body)).read(Erasure)
        looks = 0
        while (
            wait and erasure.status not in (*FINISHED, DRY_RUN) and (left := deadline - time.monotonic()) > 0
        ):
            looks += 1
            yield Pause(min(backoff(looks, most=1.0), left))
            erasure = yield from ErasureCalls.erasure.plan(self, erasure.id)
        return as_answer_to(first, erasure)

    @paged
    def mentions(self, terms: Sequence[str]) -> Pages[Memory]:
        """The memories, of any user, that have one of a person's names or ids in any version."""

        def fetch(cursor: str | None) -> Plan[tuple[Sequence[Memory], str | None]]:
            body = parse(MentionsRequest, {"terms": terms, "cursor": cursor})
            page = (yield Send("POST", "/v1/mentions", body=body)).read(Mentions)
            return page.memories, page.next_cursor

        return fetch

    @call
    def erasure(self, id: str | None = None, *, reference: str | None = None) -> Plan[Erasure]:
        """An erasure's progress and, once it is purged, its certificate: by its id or by its reference."""
        if (id is None) == (reference is None):
            raise InvalidRequest("give an erasure's id or its reference, and not both")
        path = "/v1/erasures" if id is None else f"/v1/erasures/{segment(id)}"
        return (yield Send("GET", path, None if id else {"reference": reference})).read(Erasure)

    @paged
    def erasures(self, *, open: bool = False) -> Pages[Erasure]:
        """The tenant's erasures, the newest first. With `open`, only those that are not finished."""

        def fetch(cursor: str | None) -> Plan[tuple[Sequence[Erasure], str | None]]:
            query = {"open": "true" if open else None, "cursor": cursor}
            page = (yield Send("GET", "/v1/erasures", query)).read(Erasures)
            return page.erasures, page.next_cursor

        return fetch

    @call
    def signing_key(self) -> Plan[SigningKey]:
        """The public key for `verify_certificate`."""
        return (yield Send("GET", "/v1/signing-key")).read(SigningKey)

    @call
    def sinks(self) -> Plan[OutsideSinks]:
        """The tenant's outside sinks, and where they get their orders."""
        return (yield Send("GET", "/v1/sinks")).read(OutsideSinks)

    @call
    def register_sink(self, name: str, public_key: str, *, scopes: Sequence[Scope] = ()) -> Plan[OutsideSink]:
        """Make later erasures of a user, of the tenant and of these narrower `scopes` wait for a `Sink`."""
        body = parse(SinkRequest, {"public_key": public_key, "scopes": scopes})
        return (yield Send("PUT", f"/v1/sinks/{segment(name)}", body=body)).read(OutsideSink)

    @call
    def remove_sink(self, name: str) -> Plan[None]:
        """Erasures that wait for it then finish, and their certificates name it as unconfirmed."""
        yield Send("DELETE", f"/v1/sinks/{segment(name)}", repeatable=False)


def as_answer_to(first: Erasure, latest: Erasure) -> Erasure:
    """The latest state, with what only the answer to the request could say."""
    return latest.model_copy(update={"repeated": first.repeated, "warning": first.warning or latest.warning})
