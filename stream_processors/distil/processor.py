"""Notes each conversation session's last turn, and hands those that are over to the model.

The model works on other threads, so a slow one blocks neither the change stream nor a rebalance. The raw
turns were committed long before, and nothing here can lose them.
"""

import logging
import threading
from collections.abc import Sequence
from datetime import timedelta

from mnemolog.language.chat import ChatModel, ModelFailed
from mnemolog.memory.commands.distil import StoreFact
from mnemolog.memory.upkeep.derived import DISTILLED, audience
from mnemolog.schemas.errors import ServiceUnavailable, describe_failure
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks import metrics
from mnemolog.sinks.commands import SubjectErased, send
from mnemolog.sinks.postgres import distillations
from mnemolog.sinks.postgres.distillations import SessionClaim
from mnemolog.sinks.postgres.subjects import SubjectRow, read_subjects
from mnemolog.sinks.postgres.upkeep import MemoryReader
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.cdc import CdcProcessor
from mnemolog.stream_processors.distil import prompt
from mnemolog.stream_processors.distil.grounding import commands_of

# Seconds before each further attempt. Within an attempt, the model's client retries at once.
RETRY_WAITS = (30, 300, 1_800)
_THREADS = 2
# Each tick renews it, so only a worker that has died loses a session to another.
_LEASE = timedelta(seconds=30)

logger = logging.getLogger(__name__)


def is_on(policy: Policy) -> bool:
    return policy.uses_chat and policy.upkeep.distillation.enabled


class Distil(CdcProcessor):
    name = "distil"

    def __init__(self, stores: Stores, model: ChatModel) -> None:
        super().__init__(stores)
        self._model = model
        self._threads: list[threading.Thread] = []
        self._claimed: set[str] = set()

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        def idle(subject: Subject) -> timedelta | None:
            policy = self.stores.policies.get(subject.tenant)
            return timedelta(seconds=policy.upkeep.distillation.idle) if is_on(policy) else None

        noted = [(row, idle(subject)) for subject, row in subjects]
        with self.stores.database.connection() as connection:
            distillations.note_sessions(connection, noted)

    def tick(self) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if claimed := self._claimed.copy():
            with self.stores.database.connection() as connection:
                distillations.extend_claims(connection, claimed, _LEASE)
        while len(self._threads) < _THREADS and (claim := self._claim()):
            # A daemon, so that a model which hangs does not keep the worker from stopping.
            thread = threading.Thread(target=self._work, args=(claim,), name=self.name, daemon=True)
            self._threads.append(thread)
            thread.start()

    def _claim(self) -> SessionClaim | None:
        with self.stores.database.connection() as connection:
            claim = distillations.claim_session(connection, _LEASE)
        if claim is not None:
            self._claimed.add(claim.id)
        return claim

    def _work(self, claim: SessionClaim | None) -> None:
        try:
            while claim is not None:
                try:
                    self._attempt(claim)
                finally:
                    self._claimed.discard(claim.id)
                claim = self._claim()
        except ServiceUnavailable as error:
            # No fault of the session's: its lease runs out, and it is claimed again.
            logger.warning("distil will retry: %s", error)

    def _attempt(self, claim: SessionClaim) -> None:
        subject = self.stores.keyring.subjects.by_id(claim.subject)
        try:
            if subject is None:
                raise SubjectErased
            self._distil(subject, claim)
        except SubjectErased:
            with self.stores.database.connection() as connection:
                distillations.drop(connection, claim)
        except ServiceUnavailable:
            raise
        except Exception as error:  # noqa: BLE001
            assert subject is not None
            self._failed(
                subject, claim, error.cause if isinstance(error, ModelFailed) else describe_failure(error)
            )
        else:
            with self.stores.database.connection() as connection:
                distillations.finish(connection, claim, "done")
            metrics.distillations.labels("done").inc()

    def _failed(self, subject: Subject, claim: SessionClaim, cause: str) -> None:
        logger.warning("Distillation %s failed: %s", claim.id, cause)
        metrics.distillations.labels("failed").inc()
        again = None
        if claim.attempts < len(RETRY_WAITS):
            again = self.stores.policies.now(subject.tenant) + timedelta(seconds=RETRY_WAITS[claim.attempts])
        with self.stores.database.connection() as connection:
            distillations.finish(connection, claim, "retrying" if again else "failed", cause, again)

    def _distil(self, subject: Subject, claim: SessionClaim) -> None:
        """A part that has gained a turn is read again, whole. The others are not."""
        policies, memories = self.stores.policies, MemoryReader(self.stores.database, subject)
        with self.stores.database.connection() as connection:
            turns = distillations.read_turns(connection, subject, claim.session_hash, None)
        parts = prompt.parts_of(turns, policies.now(subject.tenant), prompt.part_tokens(self._model))
        for part in sorted(parts, key=lambda part: part[-1].number):
            if part[-1].number <= claim.number:
                continue
            # Both are looked at anew for each part: nothing goes to the model after a switch or a deletion.
            if not is_on(policies.get(subject.tenant)):
                return
            with self.stores.database.connection() as connection:
                row = read_subjects(connection, [subject.id])[subject.id]
            if row.fenced_at is not None:
                raise SubjectErased
            if present := [
                turn for turn in memories.by_ids(turn.id for turn in part) if turn.status == "active"
            ]:
                self._read(subject, row, memories, present)
            with self.stores.database.connection() as connection:
                distillations.advance(connection, claim, part[-1].number)

    def _read(
        self, subject: Subject, row: SubjectRow, memories: MemoryReader, part: Sequence[Record]
    ) -> None:
        with self.stores.in_flight.to_model([row]):
            answer = self._model.complete_json(
                prompt.INSTRUCTIONS,
                prompt.transcript(part),
                prompt.ModelAnswer,
                max_tokens=prompt.ANSWER_TOKENS,
            )
        policies = self.stores.policies
        waiting = {
            (held.hold.key, held.text)
            for held in memories.derived([DISTILLED], ["pending"])
            if held.hold and audience(held) == audience(part[0])
        }
        for command in commands_of(answer, part, policies.get(subject.tenant), policies.now(subject.tenant)):
            # The same guess from another session would only lengthen the review queue.
            if not (
                isinstance(command, StoreFact) and command.doubt and (command.key, command.text) in waiting
            ):
                send(self.stores, subject, command)
