"""Who is calling, and what they may see."""

from datetime import datetime
from typing import Literal

from mnemolog.schemas.fields import Answer, Name, Request, Source, Visibility

Role = Literal["reader", "writer", "compliance", "admin"]
Ability = Literal["read", "write", "erase", "audit", "administer"]

ABILITIES: dict[Role, frozenset[Ability]] = {
    "reader": frozenset({"read"}),
    "writer": frozenset({"read", "write"}),
    "compliance": frozenset({"read", "erase", "audit"}),
    "admin": frozenset({"read", "write", "erase", "audit", "administer"}),
}

# The audience entry of a memory that all of the tenant's agents may see.
EVERYONE = "*"
# Its admins are the deployment's operators: they also see what belongs to no tenant.
DEFAULT_TENANT = "default"
# The processors' own events carry this credential. It has no API key.
SYSTEM = "mnemolog"


class KeyRequest(Request):
    tenant: Name
    agent: Name
    role: Role


class Credential(Answer):
    """The record of an API key. The key itself is stored only as a hash."""

    id: str
    tenant: str
    agent: str
    role: Role
    trust: Source = "user"
    groups: tuple[str, ...] = ()
    user_hash: str | None = None  # set for a key that is limited to one user
    created_at: datetime
    revoked_at: datetime | None = None
    # The events topic's end offsets at revocation, by partition. Earlier records still count.
    revoked_offsets: dict[int, int] | None = None

    def may(self, ability: Ability) -> bool:
        return ability in ABILITIES[self.role]

    @property
    def audiences(self) -> tuple[str, ...]:
        """A memory is visible if its audience shares an entry with these."""
        return (EVERYONE, f"agent:{self.agent}", *(f"shared:{name}" for name in (self.agent, *self.groups)))


def audience_of(visibility: Visibility, agent_id: str, shared_with: tuple[str, ...]) -> list[str]:
    """Who may see a memory. Every store keeps this beside it, and filters on it."""
    if visibility == "agent":
        return [f"agent:{agent_id}"]
    if visibility == "shared":
        return [f"agent:{agent_id}", *(f"shared:{name}" for name in shared_with)]
    return [EVERYONE]
