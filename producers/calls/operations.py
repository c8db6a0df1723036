"""An operator's calls: health, dead letters and the tenant's policy."""

from collections.abc import Mapping
from typing import Any

from pydantic import RootModel

from mnemolog.producers.calls.group import Group
from mnemolog.producers.plan import Plan, Send, call, segment
from mnemolog.schemas.dead_letter import DeadLetter, DeadLetters
from mnemolog.schemas.status import Pipeline, Status

# Plain JSON, not `Policy`: reading and writing back must keep the settings of a newer service.
_Policy = RootModel[dict[str, Any]]


class OperationCalls(Group):
    @call
    def status(self) -> Plan[Status]:
        """The health of each part, and how much work is pending."""
        return (yield Send("GET", "/v1/status")).read(Status)

    @call
    def pipeline(self) -> Plan[Pipeline]:
        """Each stage's progress and lag."""
        return (yield Send("GET", "/v1/pipeline")).read(Pipeline)

    @call
    def dead_letters(self) -> Plan[list[DeadLetter]]:
        """The records of the events topic that could not be read."""
        return (yield Send("GET", "/v1/dead-letters")).read(DeadLetters).dead_letters

    @call
    def retry_dead_letter(self, id: str) -> Plan[DeadLetter]:
        """Put a dead letter back on the events topic."""
        return (yield Send("POST", f"/v1/dead-letters/{segment(id)}/retry")).read(DeadLetter)

    @call
    def policy(self) -> Plan[dict[str, Any]]:
        """The tenant's policy."""
        return (yield Send("GET", "/v1/policy")).read(_Policy).root

    @call
    def set_policy(self, policy: Mapping[str, Any]) -> Plan[dict[str, Any]]:
        """Replace the tenant's policy, and give it with its defaults filled in."""
        return (yield Send("PUT", "/v1/policy", body=policy)).read(_Policy).root
