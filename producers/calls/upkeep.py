"""Forgetting, consolidation and distillation."""

from mnemolog.producers.calls.group import Group
from mnemolog.producers.plan import Plan, Send, call, segment
from mnemolog.schemas.memory import Memory, MemoryPage
from mnemolog.schemas.upkeep import Distillation, Distillations, Overview, Overviews, UpkeepReport


class UpkeepCalls(Group):
    @call
    def upkeep(self, *, days: int | None = None) -> Plan[UpkeepReport]:
        """What upkeep has done to the tenant's memories in the last 30 days, and what it has yet to do."""
        return (yield Send("GET", "/v1/upkeep", {"days": days})).read(UpkeepReport)

    @call
    def overviews(
        self, *, user_id: str, by: str | None = None, name: str | None = None
    ) -> Plan[list[Overview]]:
        """A user's overviews. `by` is `person`, `period` or `topic`."""
        query = {"user_id": user_id, "by": by, "name": name}
        return (yield Send("GET", "/v1/overviews", query)).read(Overviews).overviews

    @call
    def archived(
        self, *, user_id: str, limit: int | None = None, cursor: str | None = None
    ) -> Plan[MemoryPage]:
        """One page of a user's expired memories, the newest first."""
        query = {"user_id": user_id, "limit": limit, "cursor": cursor}
        return (yield Send("GET", "/v1/archive", query)).read(MemoryPage)

    @call
    def unarchive(self, id: str) -> Plan[Memory]:
        """Bring an expired memory back, with its lifetime begun anew."""
        return (yield Send("POST", f"/v1/archive/{segment(id)}/restore", repeatable=False)).read(Memory)

    @call
    def distillations(
        self, *, status: str | None = None, user_id: str | None = None, limit: int | None = None
    ) -> Plan[list[Distillation]]:
        """The sessions on which the chat model failed; or those with a status, or of a user."""
        query = {"status": status, "user_id": user_id, "limit": limit}
        return (yield Send("GET", "/v1/distillations", query)).read(Distillations).distillations

    @call
    def retry_distillation(self, id: str) -> Plan[Distillation]:
        """Give a session to the chat model again, now."""
        return (yield Send("POST", f"/v1/distillations/{segment(id)}/retry")).read(Distillation)
