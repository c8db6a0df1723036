"""Carries a rollback out: plans it from the log, and sends the plan as events."""

import asyncio
import time
from datetime import datetime
from itertools import islice

from mnemolog.memory import rollback_plan
from mnemolog.memory.commands.rollback import MAX_UNDOS, RollBack
from mnemolog.memory.rollback_plan import Planned
from mnemolog.schemas.access import Credential
from mnemolog.schemas.audit import Rollback, RollbackRequest, RolledBack
from mnemolog.schemas.errors import InvalidRequest, NotFound, VersionConflict
from mnemolog.schemas.sealing import Subject
from mnemolog.service.writes import Writes
from mnemolog.sinks.postgres import rollback
from mnemolog.sinks.postgres.chains import snapshot
from mnemolog.sinks.postgres.database import Connection
from mnemolog.sinks.postgres.memories import owners_of
from mnemolog.sinks.stores import Stores

_PAGE_SECONDS = 5.0
_PAGE_SUBJECTS = 500
_TRIES = 3
_BUSY = "it keeps changing: stop its writer, and roll back again"


class RollingBack:
    def __init__(self, stores: Stores, writes: Writes, admin: Credential, request: RollbackRequest) -> None:
        self._stores, self._writes, self._admin, self._request = stores, writes, admin, request
        self._since = request.since
        self.subjects: list[Subject] = []

    async def page(self) -> Rollback:
        ids = await asyncio.to_thread(self._subject_ids)
        answer, deadline = Rollback(dry_run=self._request.dry_run), time.monotonic() + _PAGE_SECONDS
        for count, id in enumerate(ids, 1):
            if subject := await asyncio.to_thread(self._stores.keyring.subjects.by_id, id):
                self.subjects.append(subject)
                answer.memories += await self._roll_back(subject)
            if count == _PAGE_SUBJECTS or (count < len(ids) and time.monotonic() > deadline):
                answer.next_cursor = id
                break
        return answer

    def _subject_ids(self) -> list[str]:
        request, tenant = self._request, self._admin.tenant
        with self._stores.database.connection() as connection:
            if request.savepoint is not None:
                if not (found := rollback.read_savepoints(connection, tenant, request.savepoint)):
                    raise NotFound("There is no such savepoint. `mnemolog savepoints list` shows them.")
                self._since = found[0].time
            if request.memory_id is not None:
                if not (owners := owners_of(connection, tenant, request.memory_id, None, False)):
                    raise NotFound("There is no such memory.")
                return owners
            if request.user_id is not None:
                if not (subject := self._stores.keyring.subjects.find(tenant, request.user_id)):
                    raise NotFound("There is no such user.")
                return [subject.id]
            assert request.agent is not None and self._since is not None
            return rollback.written_by(
                connection, tenant, request.agent, self._since, request.cursor, _PAGE_SUBJECTS
            )

    async def _roll_back(self, subject: Subject) -> list[RolledBack]:
        """Ingest skips a memory that has changed since the plan. Those are planned again."""
        plans = await asyncio.to_thread(self._plan, subject)
        self._check_version(plans)
        if self._request.dry_run:
            return [_shown(subject, each) for each in plans]
        shown: dict[str, RolledBack] = {}
        for _ in range(_TRIES):
            shown |= {each.current.id: _shown(subject, each) for each in plans}
            if not (missed := await self._send(subject, plans)):
                return list(shown.values())
            for id in missed:
                del shown[id]
            again = await asyncio.to_thread(self._plan, subject)
            plans = [each for each in again if each.current.id in missed]
            self._check_version(plans)
        return [*shown.values(), *(_shown(subject, Planned(each.current, reason=_BUSY)) for each in plans)]

    def _check_version(self, plans: list[Planned]) -> None:
        expected = self._request.expected_version
        for current in (each.current for each in plans):
            if current.id == self._request.memory_id and expected not in (None, current.version):
                raise VersionConflict(
                    f"The memory has changed: expected version {expected}, but the current version is "
                    f"{current.version}. Read it again."
                )

    async def _send(self, subject: Subject, plans: list[Planned]) -> set[str]:
        undos = (each.undo for each in plans if each.undo)
        missed: set[str] = set()
        while part := tuple(islice(undos, MAX_UNDOS)):
            outcome = await self._writes.command(self._admin, subject, RollBack(undos=part))
            missed |= {undo.memory_id for undo in part} - {touched.id for touched in outcome.memories}
        return missed

    def _plan(self, subject: Subject) -> list[Planned]:
        request, since = self._request, self._since
        with snapshot(self._stores.database) as connection:
            if request.memory_id is not None:
                return _plan_memory(connection, subject, request.memory_id, request.version, since)
            assert since is not None
            ids = rollback.changed_since(connection, subject, since)
            histories = rollback.read_authored(connection, subject, ids)
        return rollback_plan.plan(histories, rollback_plan.recorded_since(since, request.agent))


def _plan_memory(
    connection: Connection, subject: Subject, id: str, version: int | None, since: datetime | None
) -> list[Planned]:
    """A fact takes its turns along: recall would give the turn that stated the undone value in its place."""
    if not (history := rollback.read_authored(connection, subject, [id]).get(id)):
        return []
    if since is not None:
        plans = rollback_plan.plan({id: history}, rollback_plan.recorded_since(since))
    elif base := rollback_plan.at_version(history, version or 0):
        plans = [planned] if (planned := rollback_plan.plan_return(history, base)) else []
    else:
        raise InvalidRequest("version: the memory has no such version, or that version's source was deleted")
    if not plans or plans[0].undo is None:
        return plans
    after = plans[0].undo.to_seq or 0
    positions = {change.position for change in history if change.seq > after}
    turns = {origin for change in history if change.record for origin in change.record.origins}
    related = turns.intersection(rollback.changed_with(connection, subject, positions))
    histories = rollback.read_authored(connection, subject, related)
    return plans + rollback_plan.plan(histories, lambda change: change.position in positions)


def _shown(subject: Subject, planned: Planned) -> RolledBack:
    current, target = planned.current, planned.target
    return RolledBack(
        user_id=subject.user_id,
        memory_id=current.id,
        action="kept" if planned.undo is None else "withdrawn" if target is None else "restored",
        version=current.version,
        text=current.text,
        to_version=target.version if target else None,
        to_text=target.text if target else None,
        reason=planned.reason,
    )
