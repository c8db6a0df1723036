"""Notes which subjects changed, and runs upkeep for each when something is due.

Following the change stream is one statement a batch. Runs go on in slices between batches, on the one
worker that holds the lock, and all but stop while ingest has a backlog.
"""

import logging
import time
from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta

from mnemolog.schemas.errors import describe_failure
from mnemolog.schemas.sealing import BrokenSeal, Subject
from mnemolog.sinks.archive import Archive
from mnemolog.sinks.commands import SubjectErased
from mnemolog.sinks.postgres import upkeep_plans as plans
from mnemolog.sinks.postgres.subjects import SubjectRow
from mnemolog.sinks.stores import Stores
from mnemolog.stream_processors.cdc import CdcProcessor
from mnemolog.stream_processors.upkeep.changes import follow_changes
from mnemolog.stream_processors.upkeep.consolidation import compare_facts
from mnemolog.stream_processors.upkeep.decay import age_all, count_use
from mnemolog.stream_processors.upkeep.expiry import keep_to_quota, sweep
from mnemolog.stream_processors.upkeep.lifetimes import apply_lifetimes_to_all
from mnemolog.stream_processors.upkeep.overviews import survey
from mnemolog.stream_processors.upkeep.run import Steps, UpkeepRun, earliest

_SLICE_SECONDS, _BUSY_SLICE_SECONDS = 0.4, 0.02
# How long changes gather before their run.
_SETTLED, _BUSY_SETTLED = timedelta(seconds=1), timedelta(minutes=1)
_BUSY_RECORDS = 2  # undecided, of the events topic
_BUSY_SECONDS = 3.0  # since a backlog was last seen
_AT_ONCE = 4  # so that one large subject blocks no other
_DUE_AT_ONCE = 250
_RECALLS_AT_ONCE = 2_000
_PAUSE = timedelta(seconds=15)
_USE = "use"

logger = logging.getLogger(__name__)


class Upkeep(CdcProcessor):
    name = "upkeep"

    def __init__(self, stores: Stores, archive: Archive) -> None:
        super().__init__(stores)
        self._archive = archive
        self._leader = plans.LeaderLock(stores.database.url)
        self._waiting: deque[str] = deque()
        self._running: dict[str, Steps] = {}
        self._busy_until = 0.0

    def follow(self, subjects: Sequence[tuple[Subject, SubjectRow]]) -> None:
        with self.stores.database.connection() as connection:
            plans.mark_changed(connection, (subject.id for subject, _ in subjects))

    def tick(self) -> None:
        if not self._leader.acquire():
            self._waiting.clear()
            self._running.clear()
            return
        self._find_due()
        if not (self._waiting or self._running):
            return
        deadline = time.monotonic() + (_BUSY_SLICE_SECONDS if self._is_busy() else _SLICE_SECONDS)
        while (self._waiting or self._running) and time.monotonic() < deadline:
            while self._waiting and len(self._running) < _AT_ONCE:
                id = self._waiting.popleft()
                self._running[id] = self._run(id)
            self._step(next(iter(self._running)))

    def close(self) -> None:
        self._leader.release()

    def _find_due(self) -> None:
        with self.stores.database.connection() as connection:
            if not self._waiting:
                settled = _BUSY_SETTLED if time.monotonic() < self._busy_until else _SETTLED
                due = plans.read_due(connection, settled, _DUE_AT_ONCE)
                self._waiting.extend(id for id in due if id not in self._running)
            if _USE not in self._running and (recalls := plans.read_recalls(connection, _RECALLS_AT_ONCE)):
                self._running[_USE] = count_use(self.stores, recalls)

    def _is_busy(self) -> bool:
        if self.stores.undecided() > _BUSY_RECORDS:
            self._busy_until = time.monotonic() + _BUSY_SECONDS
        return time.monotonic() < self._busy_until

    def _step(self, id: str) -> None:
        """A run that fails starts again later, and blocks no other."""
        steps = self._running.pop(id)
        try:
            next(steps)
        except StopIteration:
            return
        except SubjectErased:
            with self.stores.database.connection() as connection:
                plans.drop_plan(connection, id)
        except Exception as error:  # noqa: BLE001
            logger.warning("Upkeep of %s will be tried again: %s", id, describe_failure(error))
            if id != _USE:
                if isinstance(error, BrokenSeal):
                    self.set_aside(id, error)
                with self.stores.database.connection() as connection:
                    plans.pause(connection, id, _PAUSE)
        else:
            self._running[id] = steps

    def _run(self, id: str) -> Steps:
        with self.stores.database.connection() as connection:
            found = plans.read_plan(connection, id)
        if not found or found[0].fenced_at or not (subject := self.stores.keyring.subjects.by_id(id)):
            raise SubjectErased
        head, plan = found
        # The clock before the policy, so that a date that a new policy set is never due under the old one.
        began, grew = self.stores.policies.now(subject.tenant), plan.seq < head.memory_seq
        run = UpkeepRun(self.stores, subject)

        def is_due(moment: datetime | None) -> bool:
            return moment is not None and moment <= began

        # 1. Archive what has expired, so that nothing is deleted while the archive is unavailable.
        yield from follow_changes(run, self._archive, head, plan)
        # 2. Expire, so that 3. consolidation does not work on what is about to go.
        if retime := is_due(plan.lifetimes_at):
            yield from apply_lifetimes_to_all(run)
            plan.lifetimes_at = None
        if swept := (retime and run.has_sent) or is_due(plan.sweep_at):
            plan.sweep_at = earliest((yield from sweep(run, head.last_number)), plan.lifetimes_at)
        if grew or swept:
            yield from keep_to_quota(run)
        if is_due(plan.age_at):
            plan.age_at = yield from age_all(run)
        if plan.facts_seq < head.memory_seq:
            yield from compare_facts(run, head, plan)
        if is_due(plan.survey_at):
            yield from survey(run)
            plan.survey_at = None
        # 4. Save. A crash before this repeats the run, whose commands then find nothing to do.
        with self.stores.database.connection() as connection:
            plans.save_plan(connection, id, plan, head.seq)
