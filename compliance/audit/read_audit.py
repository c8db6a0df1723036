"""Records reads off the hot path: a request only queues its record."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from mnemolog.perception.guard.redaction import redact_json
from mnemolog.schemas.access import Credential
from mnemolog.schemas.errors import ServiceUnavailable, describe_failure
from mnemolog.schemas.event import new_id
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.recall import Recalled, RecallRequest
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.reads import Read, Seen, add_reads
from mnemolog.sinks.stores import Stores

FLUSH_SECONDS = 0.25
_MAX_QUEUED = 50_000
_BATCH = 1_000
_FREE_TEXT = ("query", "filters")

logger = logging.getLogger(__name__)


class ReadAudit:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self._queue: deque[Read] = deque()
        self._flushing = threading.Lock()
        self._stopped = threading.Event()

    def recalled(
        self, reader: Credential, subjects: Sequence[Subject], request: RecallRequest, answer: Recalled
    ) -> None:
        # Another subject's row must not name this one's user.
        asked = request.model_dump(mode="json", exclude_unset=True, exclude={"user_id", "user_ids"})
        now = datetime.now(UTC)
        for subject in subjects:
            versions = [(m.id, m.version) for m in answer.memories if m.user_id == subject.user_id]
            if subject.user_id is not None:
                self.add(Read(subject, answer.id, now, reader, Seen(asked, versions)))
            elif versions:
                # The tenant's own subject outlives the user, so it gets no word of the query.
                self.add(Read(subject, answer.id, now, reader, Seen({}, versions)))

    def saw(
        self, reader: Credential, op: str, memories: Iterable[Memory], request: BaseModel | None = None
    ) -> None:
        """For any other read that returns memories. It may wait for the keyring."""
        asked = {} if request is None else request.model_dump(mode="json", exclude_defaults=True)
        asked.pop("user_id", None)
        self.saw_versions(reader, op, ((m.user_id, m.id, m.version) for m in memories), asked)

    def saw_versions(
        self,
        reader: Credential,
        op: str,
        seen: Iterable[tuple[str | None, str, int]],
        asked: dict[str, Any] | None = None,
    ) -> None:
        """`seen` has a user id, a memory's id and its version for each."""
        versions: defaultdict[str | None, list[tuple[str, int]]] = defaultdict(list)
        for user_id, memory_id, version in seen:
            versions[user_id].append((memory_id, version))
        id, now = new_id(), datetime.now(UTC)
        for user_id, returned in versions.items():
            if subject := self._stores.keyring.subjects.find(reader.tenant, user_id):
                self.add(Read(subject, id, now, reader, Seen(asked or {}, returned), op))

    def add(self, read: Read) -> None:
        if len(self._queue) >= _MAX_QUEUED:
            raise ServiceUnavailable("Reads cannot be audited at the moment; retry later.")
        self._queue.append(read)

    def flush(self) -> None:
        with self._flushing:
            while batch := [self._queue[index] for index in range(min(len(self._queue), _BATCH))]:
                cleaned = [self._redacted(read) for read in batch]
                with self._stores.database.connection() as connection:
                    add_reads(connection, cleaned)
                for _ in batch:
                    self._queue.popleft()

    def run(self) -> None:
        """Until `stop`, with one last flush."""
        stopped = False
        while not stopped:
            stopped = self._stopped.wait(FLUSH_SECONDS)
            try:
                self.flush()
            except Exception as error:  # noqa: BLE001
                logger.warning("%d reads wait to be audited: %s", len(self._queue), describe_failure(error))

    def stop(self) -> None:
        self._stopped.set()

    def _redacted(self, read: Read) -> Read:
        """A secret that would be kept out of a memory is kept out of a stored query."""
        asked = read.seen.request
        if not (said := {name: asked[name] for name in _FREE_TEXT if name in asked}):
            return read
        wanted = self._stores.policies.get(read.subject.tenant).guard.redact
        return replace(read, seen=Seen(asked | redact_json(said, wanted), read.seen.versions))
