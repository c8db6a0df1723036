"""Erasure requests, their records on the delete topics, and their progress."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mnemolog.schemas.certificate import Certificate, Receipt
from mnemolog.schemas.envelope import HexId
from mnemolog.schemas.fields import MAX_BATCH, Answer, Id, Name, Request
from mnemolog.schemas.memory import Memory
from mnemolog.schemas.writes import Timeout

DELETE_TYPE = "mnemolog.delete.v1"
RECEIPT_TYPE = "mnemolog.delete-receipt.v1"
RESULT_TYPE = "mnemolog.erasure-result.v1"
# Each sends a receipt before an erasure is `purged`, as do the tenant's outside sinks.
SINKS = ("postgres", "milvus", "cache", "archive")
FINISHED = ("purged", "no_data")
DRY_RUN = "dry_run"

Scope = Literal["user", "memory", "session", "agent", "tenant"]
# The fields that each scope needs, and those that it also allows.
_FIELDS: dict[Scope, tuple[set[str], set[str]]] = {
    "user": ({"user_id"}, {"memory_ids"}),
    "memory": ({"memory_id"}, {"user_id"}),
    "session": ({"user_id", "session_id"}, set()),
    "agent": ({"agent_id"}, {"user_id"}),
    "tenant": ({"tenant"}, set()),
}


class ErasureRequest(Request):
    scope: Scope
    user_id: Id | None = Field(None, description="Whose data. Without it, scope `agent` covers every user.")
    memory_id: HexId | None = None
    memory_ids: Annotated[list[HexId], Field(max_length=MAX_BATCH)] | None = Field(
        None,
        description="For scope `user`: others' memories that name the person, as `POST /v1/mentions` gives "
        "them. With these, `user_id` may be left out.",
    )
    session_id: Id | None = None
    agent_id: Name | None = Field(None, description="The agent whose writes go.")
    tenant: Name | None = Field(None, description="For scope `tenant`: the key's own, as a confirmation.")
    reference: Id | None = Field(
        None, description="A ticket number, say. It makes a repeat harmless, and is kept in the clear."
    )
    dry_run: bool = Field(False, description="Only count what would go. No request is recorded.")
    wait: bool = Field(False, description="Answer once every sink has purged.")
    timeout: Timeout = 30.0

    @model_validator(mode="after")
    def _fits_scope(self) -> Self:
        """A field that was ignored would erase more than was meant."""
        needed, allowed = _FIELDS[self.scope]
        for name in ("user_id", "memory_id", "memory_ids", "session_id", "agent_id", "tenant"):
            given = getattr(self, name) is not None
            if name in needed and not given and not (self.scope == "user" and self.memory_ids):
                raise ValueError(f"{name}: is needed for scope {self.scope}")
            if given and name not in needed | allowed:
                raise ValueError(f"{name}: does not go with scope {self.scope}")
        return self


class MentionsRequest(Request):
    terms: list[Annotated[str, Field(min_length=1, max_length=256)]] = Field(
        min_length=1, max_length=100, description="A person's names and ids. They are not stored."
    )
    limit: int = Field(100, ge=1, le=MAX_BATCH)
    cursor: str | None = Field(None, pattern=r"^[0-9a-f]{64}$", description="From `next_cursor`.")


class Mentions(Answer):
    memories: list[Memory] = Field(description="Of each, the newest version that has one of the terms.")
    next_cursor: str | None = Field(None, description="Go on until it is null, even after an empty page.")
    search_id: str = Field(description="A keyed hash of the terms, by which a certificate names the search.")


class ErasuresQuery(Request):
    reference: Id | None = None
    open: bool = Field(False, description="Only those that are not finished, plain DELETEs among them.")
    limit: int = Field(50, ge=1, le=500)
    cursor: str | None = Field(None, pattern=r"^[0-9]{20}-[0-9a-f]{32}$", description="From `next_cursor`.")


class Deletion(Answer):
    """An entry of the erasure ledger. It names no person, and never changes."""

    id: str
    tenant: str
    scope: Scope
    subject: str | None = Field(None, description="Null if it spans the tenant, or if nothing was stored.")
    spans_tenant: bool = False
    memory_id: str | None = None
    mentions: dict[str, list[str]] = Field(
        default_factory=dict,
        description="The memories that name the person and go too, by subject.",
    )
    no_user_id: bool = Field(False, description="The person is erased by their mentions alone.")
    session_hash: str | None = Field(None, description="Keyed by the subject, in hex.")
    agent_id: str | None = None
    event_hash: str | None = Field(None, description="For a plain DELETE: its command's place in the log.")
    reference: str | None = None
    operator: str = Field(description="The agent whose key asked for it.")
    requested_at: datetime

    @property
    def whole(self) -> bool:
        """Whether it takes whole subjects. A partial erasure removes rows."""
        return self.scope in ("user", "tenant")

    @property
    def plain(self) -> bool:
        """A DELETE of a memory: it reaches every sink, and has no certificate."""
        return self.event_hash is not None

    @property
    def found_nothing(self) -> bool:
        return self.subject is None and not self.spans_tenant and not self.mentions

    @property
    def destroys_keys(self) -> bool:
        return self.whole and (self.subject is not None or self.spans_tenant)

    @property
    def memory_ids(self) -> list[str]:
        """For scope `memory`."""
        return [self.memory_id] if self.memory_id else self.mentions.get(self.subject or "", [])

    @property
    def mentioned_ids(self) -> set[str]:
        return {id for ids in self.mentions.values() for id in ids}

    @property
    def mentioning(self) -> list[str]:
        """The other subjects, from which it takes single memories."""
        return [subject for subject in self.mentions if subject != self.subject]

    def for_subject(self, subject: str) -> "Deletion":
        """As it applies to one subject: to one that only mentions the person, it is of scope `memory`."""
        if subject == self.subject or subject not in self.mentions:
            return self
        return self.model_copy(update={"scope": "memory", "subject": subject})


class DeleteRecord(Answer):
    """A record of the delete topic: one for each subject that an erasure reaches. It may be repeated."""

    id: HexId = Field(description="The erasure's id.")
    tenant: str
    scope: str
    subject: HexId
    reference: str | None = None
    operator: str
    requested_at: datetime
    orders: dict[str, str] = Field(
        default_factory=dict, description="For each outside sink whose receipt is pending: its sealed order."
    )


class ReceiptRecord(Answer):
    """A record of the receipts topic: a sink's word that it has deleted its rows and looked again."""

    erasure_id: HexId
    subject: HexId
    sink: Name
    count: int = Field(ge=0, lt=2**40, description="How many rows it deleted.")
    token: str = Field(description="From the sink's order. A receipt without it counts for nothing.")


class Counts(Answer):
    """What an erasure would delete."""

    users: int = Field(description="How many users' data it reaches.")
    memories: int = Field(description="How many memories it deletes or takes a part from.")


class Erasure(Answer):
    """The answer of the erasure routes and, once it is finished, a record of the results topic."""

    id: str
    status: str = Field(
        description="`accepted`, `hidden`, `shredded` (if keys are destroyed), then `purged`; or "
        "`no_data`; or `dry_run`, which has no id."
    )
    scope: str
    reference: str | None = None
    requested_at: datetime
    hidden_at: datetime | None = None
    shredded_at: datetime | None = None
    purged_at: datetime | None = None
    receipts: list[Receipt] = Field(default_factory=list)
    waiting_for: list[str] = Field(
        default_factory=list,
        description="The sinks whose receipts are pending; `outbound` is a request to a remote model.",
    )
    overdue: bool = Field(False, description="It has been open for longer than the deployment allows.")
    repeated: bool = Field(False, description="The request repeats this earlier one, and did nothing new.")
    warning: str | None = Field(None, description="Why it may not have done what was meant.")
    counts: Counts | None = Field(None, description="For a dry run.")
    certificate: Certificate | None = None

    @property
    def deleted_nothing(self) -> bool:
        return self.status in FINISHED and not any(receipt.count for receipt in self.receipts)


class Erasures(Answer):
    erasures: list[Erasure] = Field(description="The newest first.")
    next_cursor: str | None = None


@dataclass(frozen=True, slots=True)
class Terms:
    """The deployment's settings that decide what outlasts an erasure, and for how long."""

    retention_days: int  # of Kafka's topics; 0 is for ever
    keyring_backup_days: int
    tombstone_days: int  # 0 is for ever
    overdue_seconds: float
    milvus_lite: bool
