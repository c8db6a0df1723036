"""Turns a company's own topic of plain JSON into erasures, and publishes each result against its reference.

    {"user_id": "alice", "reference": "ticket-4711"}

Whoever may write to that topic may erase the tenant's users: the bridge asks with its own API key.
"""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import orjson
from confluent_kafka import Message

from mnemolog.producers.http.calls.erasures import as_answer_to
from mnemolog.producers.http.client import Client
from mnemolog.producers.kafka.config import for_brokers, kafka_config
from mnemolog.producers.kafka.consumer import POLL_SECONDS, TopicConsumer, TopicWorker, make_missing
from mnemolog.schemas.erasure import DRY_RUN, FINISHED, RESULT_TYPE, Erasure
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.fields import MAX_ID_CHARS
from mnemolog.schemas.topics import cloud_event

# Other fields are the company's own, and are ignored, unless they look like one of these.
_FIELDS = ("scope", "user_id", "session_id", "agent_id", "memory_id", "memory_ids", "dry_run")
# What a field that limits an erasure may be called, in lower case and without punctuation.
_LIMITS = {
    "scope": ("scope", "scopes"),
    "session_id": ("sessionid", "session", "conversationid", "conversation", "threadid"),
    "agent_id": ("agentid", "agent"),
    "memory_id": ("memoryid", "memory", "memories"),
    "dry_run": ("dryrun", "dry", "preview", "simulate"),
}
_ALIKE = 0.82  # one letter in six may differ
_LOOK_SECONDS = 0.5


@dataclass(slots=True)
class _Request:
    reference: str
    answer: Erasure | None = None
    result: bytes | None = None
    asked_at: float = 0.0
    look_at: float = 0.0


class Bridge(TopicWorker):
    """A request is committed only once its result is published, and a repeat is harmless, so a crash loses
    none. One that waits for a sink holds up no other. Topics that are missing are made, kept for 28 days."""

    def __init__(
        self,
        topic: str,
        results: str | None = None,
        client: Client | None = None,
        *,
        kafka: Mapping[str, Any] | None = None,
    ) -> None:
        self.topic, self.results = topic, results or f"{topic}.results"
        if self.results == topic:
            raise InvalidRequest("results: must be another topic than that of the requests")
        self._client = client or Client()
        place = self._client.sinks()
        self._tenant = place.tenant
        config = for_brokers(kafka_config(kafka, os.environ), place.bootstrap_servers, place.kafka_login)
        make_missing(config, [topic, self.results])
        self._waiting: defaultdict[int, dict[int, _Request]] = defaultdict(dict)  # by partition and offset
        self._read: dict[int, int] = {}  # each partition's next offset
        self._consumer = TopicConsumer(
            config, topic, f"{place.deletes_topic}.bridge.{place.tenant}.{topic}", self._lost
        )

    def run(self, stop: threading.Event | None = None) -> None:
        """Until `stop` is set. It waits out an outage; a key that is refused is raised."""
        self._repeat(self._step, stop, "the bridge")

    def _step(self) -> None:
        if message := self._consumer.next(POLL_SECONDS):
            self._take(message)
        self._answer()

    def _take(self, message: Message) -> None:
        partition, offset = message.partition() or 0, message.offset() or 0
        # With the time, since a topic that is made again has the same offsets.
        request = _Request(
            f"{self.topic}-{partition}-{offset}-{message.timestamp()[1]}", asked_at=time.monotonic()
        )
        try:
            fields = _fields(message.value())
            if (reference := fields.get("reference")) is not None:
                if not isinstance(reference, str) or not 0 < len(reference) <= MAX_ID_CHARS:
                    raise InvalidRequest(f"reference: must be text of 1 to {MAX_ID_CHARS} characters")
                request.reference = reference
            asked = request_in(fields, self._tenant)
            request.answer = self._client.erase(**asked, reference=request.reference, wait=False)
            if request.answer.status == DRY_RUN:
                request.result = request.answer.model_dump_json().encode()
        except InvalidRequest as error:
            request.result = orjson.dumps(
                {"status": "rejected", "reference": request.reference, "reason": str(error)}
            )
        except BaseException:
            self._consumer.again(message)
            raise
        self._waiting[partition][offset] = request
        self._read[partition] = offset + 1

    def _answer(self) -> None:
        for partition, waiting in self._waiting.items():
            now, done = time.monotonic(), []
            for offset, request in waiting.items():
                if request.answer and request.result is None and request.look_at <= now:
                    erasure = as_answer_to(request.answer, self._client.erasure(request.answer.id))
                    request.look_at = now + min(30.0, max(_LOOK_SECONDS, (now - request.asked_at) / 5))
                    request.result = (
                        erasure.model_dump_json().encode() if erasure.status in FINISHED else None
                    )
                if request.result is not None:
                    done.append((offset, cloud_event(RESULT_TYPE, request.reference, request.result)))
            if done:
                self._consumer.answer(self.results, [record for _, record in done])
                for offset, _ in done:
                    del waiting[offset]
                self._consumer.commit(partition, min(waiting, default=self._read[partition]))

    def _lost(self, partitions: set[int]) -> None:
        for partition in partitions:
            self._waiting.pop(partition, None)


def request_in(fields: Mapping[str, Any], tenant: str) -> dict[str, Any]:
    """The arguments for `erase`. To ignore a field that was meant to limit it would erase a whole user."""
    if fields.get("user_id") is None:
        raise InvalidRequest("user_id: is needed; the bridge takes no request that spans users")
    if fields.get("tenant") not in (None, tenant):
        raise InvalidRequest("tenant: is not that of the bridge's key")
    others = {name: value for name, value in fields.items() if name not in _FIELDS}
    for name in _names_in(others):
        plain = re.sub(r"[\W_]", "", name.casefold())
        for known, spellings in _LIMITS.items():
            if get_close_matches(plain, spellings, 1, _ALIKE):
                raise InvalidRequest(
                    f"a field looks like {known}, so nothing was erased: send it as {known} at the top of "
                    "the record, or rename it"
                )
    return {name: fields[name] for name in _FIELDS if fields.get(name) is not None}


def _names_in(value: Any) -> Iterator[str]:
    """Those of the fields that have a value, at any depth."""
    left = [value]
    while left:
        if isinstance(each := left.pop(), dict):
            yield from (name for name, inner in each.items() if inner is not None)
            left += each.values()
        elif isinstance(each, list):
            left += each


def _fields(value: bytes | None) -> dict[str, Any]:
    """Many systems keep their ids as numbers."""
    try:
        fields = orjson.loads(value or b"")
    except orjson.JSONDecodeError:
        fields = None
    if not isinstance(fields, dict):
        raise InvalidRequest('the record is not a JSON object such as {"user_id": "...", "reference": "..."}')
    return {name: str(value) if type(value) is int else value for name, value in fields.items()}
