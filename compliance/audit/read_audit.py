"""Records each read before it is answered, so that no answer is missing from the audit log."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import msgspec
from pydantic import BaseModel

from mnemolog.perception.guard.redaction import redact_json
from mnemolog.schemas.access import Credential
from mnemolog.schemas.event import new_id
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.recall import Recalled, RecallRequest
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.reads import Read, Seen, add_reads
from mnemolog.sinks.stores import Stores

_FREE_TEXT = ("query", "filters", "search")


class ReadAudit:
    """Every call blocks, and raises if Postgres is unavailable."""

    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    def recalled(
        self,
        reader: Credential,
        in_context: Mapping[Subject, list[tuple[str, int]]],
        request: RecallRequest,
        answer: Recalled,
    ) -> None:
        """`in_context` has each subject that was searched, with the versions that the context gave of it."""
        # Another subject's row must not name this one's user.
        asked = request.model_dump(mode="json", exclude_unset=True, exclude={"user_id", "user_ids"})
        now, reads, tenants = datetime.now(UTC), list[Read](), list[tuple[str, int]]()
        tenants_left_out = list[tuple[str, int]]()
        for subject in sorted(in_context, key=lambda subject: subject.user_id is not None):
            results = [(m.id, m.version) for m in answer.memories if m.user_id == subject.user_id]
            given = dict.fromkeys(in_context[subject])
            others = [each for each in given if each not in results]
            left_out = [each for each in results if each not in given]
            if subject.user_id is not None:
                seen = Seen(asked, results, others, tenants, left_out + tenants_left_out)
                reads.append(Read(subject, answer.id, now, reader, seen))
            elif tenants := results + others:
                # The tenant's own subject outlives the user, so it gets no word of the query.
                seen = Seen({}, results, others, left_out=left_out, in_users_row=len(in_context) > 1)
                reads.append(Read(subject, answer.id, now, reader, seen))
                tenants_left_out = left_out
        self.add(*reads)

    def saw(
        self, reader: Credential, op: str, memories: Iterable[Memory], request: BaseModel | None = None
    ) -> None:
        """For any other read that returns memories."""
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
        id, now, reads = new_id(), datetime.now(UTC), []
        for user_id, returned in versions.items():
            if subject := self._stores.keyring.subjects.find(reader.tenant, user_id):
                reads.append(Read(subject, id, now, reader, Seen(asked or {}, returned), op))
        self.add(*reads)

    def add(self, *reads: Read) -> None:
        if cleaned := [self._redacted(read) for read in reads]:
            with self._stores.database.connection() as connection:
                add_reads(connection, cleaned)

    def _redacted(self, read: Read) -> Read:
        """A secret that would be kept out of a memory is kept out of a stored query."""
        asked = read.seen.request
        if not (said := {name: asked[name] for name in _FREE_TEXT if name in asked}):
            return read
        wanted = self._stores.policies.get(read.subject.tenant).guard.redact
        return replace(
            read, seen=msgspec.structs.replace(read.seen, request=asked | redact_json(said, wanted))
        )
