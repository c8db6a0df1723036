"""An operator's calls: health, dead letters, the tenant's policy, expiry and distillation."""

from collections.abc import Mapping
from typing import Any

from pydantic import RootModel

from mnemolog.producers.http.base import ClientBase, log
from mnemolog.producers.http.plan import Plan, Send, call, segment
from mnemolog.schemas.activity import Activity
from mnemolog.schemas.memory import Memory, MemoryPage
from mnemolog.schemas.status import DeadLetter, DeadLetters, Pipeline, Status
from mnemolog.schemas.upkeep import Distillation, Distillations, Overview, Overviews, UpkeepReport

# Plain JSON, not `Policy`: reading and writing back must keep the settings of a newer service.
_Policy = RootModel[dict[str, Any]]


class OperationCalls(ClientBase):
    @call
    def status(self) -> Plan[Status]:
        """The health of each part, and how much work is pending."""
        return (yield Send("GET", "/v1/status")).read(Status)

    @call
    def pipeline(self) -> Plan[Pipeline]:
        """Each stage's progress and lag."""
        return (yield Send("GET", "/v1/pipeline")).read(Pipeline)

    @call
    def activity(self, *, seconds: int | None = None) -> Plan[Activity]:
        """Events, recalls and backlogs over the last 15 minutes or `seconds`, in steps of 10 seconds."""
        return (yield Send("GET", "/v1/activity", {"seconds": seconds})).read(Activity)

    @call
    def dead_letters(self) -> Plan[list[DeadLetter]]:
        """The records of the events topic that could not be read."""
        return (yield Send("GET", "/v1/dead-letters")).read(DeadLetters).dead_letters

    @call
    def retry_dead_letter(self, id: str) -> Plan[DeadLetter]:
        """Put a dead letter back on the events topic."""
        return (yield Send("POST", f"/v1/dead-letters/{segment(id)}/retry")).read(DeadLetter)

    @call
    def policy(self, *, defaults: bool = False) -> Plan[dict[str, Any]]:
        """What the tenant has set; with `defaults`, all that is in force."""
        return (yield Send("GET", "/v1/policy", {"defaults": defaults or None})).read(_Policy).root

    @call
    def set_policy(
        self, policy: Mapping[str, Any], *, replace: bool = False, weaken: bool = False
    ) -> Plan[dict[str, Any]]:
        """`change_policy`, which gives only the policy, and logs what else the caller should know."""
        now = yield from OperationCalls.change_policy.plan(self, policy, replace=replace, weaken=weaken)
        change = now.pop("change")
        if change["expiring"]:
            log.warning("mnemolog: the new lifetimes expire %d stored memories now", change["expiring"])
        for field in change["kept_on"]:
            log.warning("mnemolog: %s keeps what the new list left out; weaken=True turns it off", field)
        return now

    @call
    def change_policy(
        self, policy: Mapping[str, Any], *, replace: bool = False, weaken: bool = False, dry_run: bool = False
    ) -> Plan[dict[str, Any]]:
        """Change the fields that `policy` names. Gives all that is now set, and the difference as `change`.

        `replace` resets the other fields. `weaken` lets a shorter list turn protections off.
        """
        query = {"replace": replace or None, "weaken": weaken or None, "dry_run": dry_run or None}
        return (yield Send("PUT", "/v1/policy", query, body=policy)).read(_Policy).root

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
