"""Who is calling, and what they may see."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mnemolog.schemas.errors import NotPermitted
from mnemolog.schemas.fields import Answer, Id, Name, Request, Source, Visibility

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


class Rights(Request):
    """What a new API key may do."""

    agent: Name = Field(description="The name that its writes and reads are recorded under.")
    role: Role = "writer"
    trust: Source | None = Field(
        None, description="The most trusted source it may claim: `verified` for an admin, else `user`."
    )
    groups: Annotated[list[Name], Field(max_length=100)] = Field(
        [], description="It reads what is shared with these."
    )
    user_id: Id | None = Field(None, description="Limits a reader or a writer to this user.")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.agent == SYSTEM:
            raise ValueError(f"agent: {SYSTEM} is the name of the service itself")
        if self.user_id is not None and self.role not in ("reader", "writer"):
            raise ValueError("only a reader or a writer can be limited to one user")
        return self


class KeyRequest(Rights):
    tenant: Name


class Rotation(Request):
    keep_old: bool = Field(False, description="Leave the old key valid until it is revoked.")


class Key(Answer):
    """An API key, as an admin sees it."""

    id: str
    tenant: str
    agent: str
    role: str
    trust: str
    groups: list[str] = Field(default_factory=list)
    one_user: bool = Field(False, description="Whether it is limited to one user.")
    user_id: str | None = Field(None, description="That user; null from their erasure until they return.")
    created_at: datetime
    revoked_at: datetime | None = None


class NewKey(Key):
    key: str = Field(repr=False, description="The API key. It cannot be shown again.")


class Keys(Answer):
    keys: list[Key]


class Credential(Answer):
    """The record of an API key. The key itself is stored only as a hash."""

    id: str
    tenant: str
    agent: str
    role: Role
    trust: Source = "user"
    groups: tuple[str, ...] = ()
    user_hash: str | None = None  # for a key that is limited to one user: the keyring's link to them
    created_at: datetime
    revoked_at: datetime | None = None
    # The events topic's end offsets at revocation, by partition. Earlier records still count.
    revoked_offsets: dict[int, int] | None = None

    def may(self, ability: Ability) -> bool:
        return ability in ABILITIES[self.role]

    def check_may_write_for(self, user_id: str | None) -> None:
        """With no user, a write is the tenant's own, and reaches every user's recall."""
        if user_id is None and not self.may("administer"):
            raise NotPermitted("visibility: tenant needs an admin's key")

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
