"""The base classes of commands."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import orjson
from pydantic import Field

from mnemolog.memory.guard.trust import may_see
from mnemolog.memory.state import Decision, State
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.event import new_id
from mnemolog.schemas.event_context import EventContext
from mnemolog.schemas.fields import Id, Request, within_size_limit
from mnemolog.schemas.read_set import ReadSet
from mnemolog.schemas.record import Change, Record

NOT_FOUND = "not_found"


class Command(Request):
    op: ClassVar[str]
    follows_origins: ClassVar[bool] = False  # whether it needs `ReadSet.descendants_of`

    id: Id = Field(default_factory=new_id)

    @property
    def session(self) -> str | None:
        """The conversation session whose deletion takes this command's payload with it."""
        return None

    @property
    def said(self) -> str | None:
        """The caller's text that it carries."""
        return None

    def add_reads(self, reads: ReadSet) -> None:
        """Name all that `decide` may look at."""

    def add_reads_on(self, context: EventContext, reads: ReadSet) -> None:
        """For a command that must perceive a text to know what to read."""
        self.add_reads(reads)

    @abstractmethod
    def decide(self, state: State, context: EventContext) -> Decision: ...

    def encode(self) -> bytes:
        fields = self.model_dump(mode="json", exclude_unset=True) | {"id": self.id, "op": self.op}
        return within_size_limit(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS), "the change", self.said)


class MemoryCommand(Command):
    """A command for one memory, with an optional compare-and-swap."""

    memory_id: HexId
    expected_version: int | None = None

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.add(self.memory_id)

    def decide(self, state: State, context: EventContext) -> Decision:
        record = state.by_id(self.memory_id)
        if record is None or not may_see(context.writer, record):
            return Decision("rejected", rule=NOT_FOUND, reason="there is no such memory")
        if self.expected_version not in (None, record.version):
            reason = f"expected version {self.expected_version}, but the current version is {record.version}"
            return Decision("conflict", (), record, f"{self.op}.conflict", reason)
        return self.apply(record, state, context)

    @abstractmethod
    def apply(self, record: Record, state: State, context: EventContext) -> Decision: ...


class BulkCommand(Command):
    """A command of upkeep's for many memories. It skips those that are gone."""

    memory_ids: tuple[HexId, ...]

    def add_reads(self, reads: ReadSet) -> None:
        reads.ids.update(self.memory_ids)

    def records(self, state: State) -> list[Record]:
        return [record for id in dict.fromkeys(self.memory_ids) if (record := state.by_id(id))]


def changed(changes: Sequence[Change], rule: str) -> Decision:
    return Decision("applied" if changes else "ignored", tuple(changes), rule=rule)
