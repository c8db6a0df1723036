"""Writing events, and learning what became of them."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Unpack

from mnemolog.producers.arguments import EventFields, encode_event
from mnemolog.producers.http.base import OUTAGES, UNCONFIRMED, ClientBase
from mnemolog.producers.http.plan import Plan, Send, call
from mnemolog.schemas.errors import InvalidRequest, MnemologError, RequestTooLarge, ServiceUnavailable
from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import MAX_BATCH, parse
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.writes import OutcomesRequest, Results

# Well under the service's 16 MB, so that one request fits its time-out on a slow link.
MAX_BATCH_BYTES = 4 * 1024 * 1024

EncodedEvent = tuple[str, bytes]


class EventCalls(ClientBase):
    @call
    def remember(
        self, text: str | None = None, *, wait: bool = True, **fields: Unpack[EventFields]
    ) -> Plan[Outcome]:
        """Write one event. A lost compare-and-swap is an outcome, `conflict`, and not an exception."""
        id, _, encoded = encode_event({"text": text, **fields}, time.time())
        try:
            return (yield from self._post([(id, encoded)], wait))[0]
        except OUTAGES as error:
            self._tolerate(error, "a write")
            return _unconfirmed(id, error)

    @call
    def send(
        self,
        events: Iterable[Event | Mapping[str, Any]],
        *,
        wait: bool = False,
        written_at: datetime | None = None,
    ) -> Plan[list[Outcome]]:
        """Write any number of events, in order, and give an outcome for each. A bad one is rejected alone.

        If an outage stops it part of the way, the batches before it are in. Give events ids, and it is
        harmless to send them all again. For events from a file, `written_at` is when that was written:
        those with no `time` then do not bring back an erased user.
        """
        if isinstance(events, Mapping | Event | str | bytes):
            raise InvalidRequest("events: must be a list of events; `remember` takes a single one")
        outcomes: list[Outcome] = []
        outage: MnemologError | None = None
        for batch in _batches(events):
            good = [item for item in batch if isinstance(item, tuple)]
            answers: list[Outcome] = []
            if good and outage is None:
                try:
                    answers = yield from self._post(good, wait, written_at)
                except OUTAGES as error:
                    self._tolerate(error, "a batch of writes")
                    outage = error
            ordered = iter(answers if outage is None else [_unconfirmed(id, outage) for id, _ in good])
            outcomes += [next(ordered) if isinstance(item, tuple) else item for item in batch]
        return outcomes

    @call
    def outcomes(self, ids: Sequence[str], *, user_id: str | None, wait: bool = False) -> Plan[list[Outcome]]:
        """What became of one user's events, in the order of `ids`."""
        if isinstance(ids, str):
            raise InvalidRequest("ids: must be a list of event ids")
        found: list[Outcome] = []
        for start in range(0, len(ids), MAX_BATCH):
            asked = {"user_id": user_id, "ids": ids[start : start + MAX_BATCH], "wait": wait}
            body = parse(OutcomesRequest, asked | {"timeout": self._service_wait})
            found += (yield Send("POST", "/v1/outcomes", body=body)).read(Results).results
        return found

    def _post(
        self, events: list[EncodedEvent], wait: bool, written_at: datetime | None = None
    ) -> Plan[list[Outcome]]:
        listed = b",".join(encoded for _, encoded in events)
        written = b',"written_at":"%b"' % written_at.isoformat().encode() if written_at else b""
        waiting = b"true" if wait else b"false"
        body = b'{"events":[%b],"wait":%b,"timeout":%f%b}' % (listed, waiting, self._service_wait, written)
        try:
            results = (yield Send("POST", "/v1/events", body=body)).read(Results).results
        except RequestTooLarge as error:
            # A proxy on the way may allow less than the service does.
            if len(events) == 1:
                return [Outcome(id=events[0][0], status="rejected", reason=str(error))]
            first = yield from self._post(events[: len(events) // 2], wait, written_at)
            return first + (yield from self._post(events[len(events) // 2 :], wait, written_at))
        if len(results) != len(events):
            raise ServiceUnavailable(f"the service gave {len(results)} outcomes for {len(events)} events")
        return results


def _batches(events: Iterable[Event | Mapping[str, Any]]) -> Iterator[list[EncodedEvent | Outcome]]:
    """Encoded events, bounded in count and in bytes, with an outcome in the place of each bad one."""
    batch: list[EncodedEvent | Outcome] = []
    size = 0
    for given in events:
        try:
            id, _, encoded = encode_event(given, time.time())
        except InvalidRequest as error:
            batch.append(Outcome(id=_id_of(given), status="rejected", reason=str(error)))
        else:
            batch.append((id, encoded))
            size += len(encoded)
        if len(batch) == MAX_BATCH or size >= MAX_BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _id_of(given: object) -> str | None:
    id = given.get("id") if isinstance(given, Mapping) else getattr(given, "id", None)
    return id if isinstance(id, str) and id.isprintable() and id else None


def _unconfirmed(id: str, error: MnemologError) -> Outcome:
    return Outcome(id=id, status=UNCONFIRMED, reason=str(error))
