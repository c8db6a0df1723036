"""Erasing a person, and following the erasure."""

import time

from mnemolog.producers.calls.group import Group
from mnemolog.producers.plan import Pause, Plan, Send, call, segment
from mnemolog.producers.retry import backoff
from mnemolog.schemas.erasure import Erasure, ErasureRequest
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.event import new_id
from mnemolog.schemas.fields import parse

FINISHED = ("purged", "no_data")


class ErasureCalls(Group):
    @call
    def erase(
        self, *, user_id: str, reference: str | None = None, wait: bool = True, timeout: float = 60.0
    ) -> Plan[Erasure]:
        """Erase a user from every store, for good. An outage is raised even in fail-open mode.

        With `wait` it returns once the status is `purged` or `no_data`, or as it stands after `timeout`
        seconds. A `reference` is made up if none is given, since that is what makes a retry harmless.
        """
        deadline = time.monotonic() + timeout
        asked = {
            "scope": "user",
            "user_id": user_id,
            "reference": new_id() if reference is None else reference,
        }
        body = parse(ErasureRequest, asked | {"wait": wait, "timeout": min(self._patience, timeout)})
        self._cache.clear()
        erasure = (yield Send("POST", "/v1/erasures", body=body)).read(Erasure)
        looks = 0
        while wait and erasure.status not in FINISHED and (left := deadline - time.monotonic()) > 0:
            looks += 1
            yield Pause(min(backoff(looks, most=1.0), left))
            erasure = yield from ErasureCalls.erasure.plan(self, erasure.id)
        return erasure

    @call
    def erasure(self, id: str | None = None, *, reference: str | None = None) -> Plan[Erasure]:
        """An erasure's progress, by its id or by its reference."""
        if (id is None) == (reference is None):
            raise InvalidRequest("give an erasure's id or its reference, and not both")
        path = "/v1/erasures" if id is None else f"/v1/erasures/{segment(id)}"
        return (yield Send("GET", path, None if id else {"reference": reference})).read(Erasure)
