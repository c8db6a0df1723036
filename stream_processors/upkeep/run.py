"""One run of upkeep for one subject: what its steps share."""

import logging
from collections.abc import Callable, Generator, Sequence
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from mnemolog.memory.commands.command import Command
from mnemolog.schemas.outcome import Outcome
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.commands import sending
from mnemolog.sinks.postgres.upkeep import MemoryReader
from mnemolog.sinks.postgres.upkeep_plans import add_count
from mnemolog.sinks.stores import Stores

# A step yields between pieces of work, so that the processor can stop there and go on later.
Steps = Generator[None, None, None]

# Memories in one command. A live write that comes behind it waits for these to be decided.
COMMAND_SIZE = 100
_COST_CONTROLS = ("dormant", "quota", "budget")

logger = logging.getLogger(__name__)


class UpkeepRun:
    def __init__(self, stores: Stores, subject: Subject) -> None:
        self.stores, self.subject = stores, subject
        self.whole_policy = stores.policies.get(subject.tenant)
        self.policy = self.whole_policy.upkeep
        self.memories = MemoryReader(stores.database, subject)
        self.has_sent = False
        self.touched: set[str] = set()  # the memories that its commands have changed

    @property
    def now(self) -> datetime:
        return self.stores.policies.now(self.subject.tenant)

    @property
    def zone(self) -> tzinfo:
        name = self.whole_policy.perception.timezone
        return ZoneInfo(name) if name else UTC

    def send(
        self, step: str, command: Command, count: int | None = None
    ) -> Generator[None, None, Outcome | None]:
        """If it takes effect, it is reported as `step`, with `count` or the number of memories it touched."""
        self.has_sent = True
        outcome = yield from sending(self.stores, self.subject, command)
        if outcome is not None and outcome.memories:
            self.touched.update(each.id for each in outcome.memories)
            count = len(outcome.memories) if count is None else count
            with self.stores.database.connection() as connection:
                add_count(connection, self.subject.tenant, self.now.date(), step, count)
            if step in _COST_CONTROLS:
                logger.info("The cost control `%s` took %d memories of %r", step, count, self.subject)
        return outcome

    def send_all(
        self, step: str, ids: Sequence[str], command_of: Callable[[tuple[str, ...]], Command]
    ) -> Steps:
        for start in range(0, len(ids), COMMAND_SIZE):
            yield from self.send(step, command_of(tuple(ids[start : start + COMMAND_SIZE])))


def earliest(*moments: datetime | None) -> datetime | None:
    return min((moment for moment in moments if moment is not None), default=None)
