"""Erasure requests, their records on the delete topics, and their progress."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from mnemolog.schemas.fields import Answer, Id, Request
from mnemolog.schemas.writes import Timeout

DELETE_TYPE = "mnemolog.delete.v1"
RECEIPT_TYPE = "mnemolog.delete-receipt.v1"
# Each owes a receipt before an erasure is `purged`.
SINKS = ("postgres", "milvus", "cache")


class ErasureRequest(Request):
    scope: Literal["user"]
    user_id: Id
    reference: Id | None = Field(None, description="A ticket number, say. It makes a repeat harmless.")
    wait: bool = Field(False, description="Answer once every sink has purged.")
    timeout: Timeout = 30.0


class Deletion(Answer):
    """An entry of the erasure ledger, and a record of the delete topic. It names no person."""

    id: str
    tenant: str
    scope: str
    subject: str | None = Field(description="Null if nothing was held about the user.")
    reference: str | None = None
    operator: str = Field(description="The agent whose key asked for it.")
    requested_at: datetime


class Receipt(Answer):
    """A sink's word that it has deleted a subject's rows and looked again."""

    erasure_id: str
    subject: str
    sink: str
    count: int = Field(description="How many rows it deleted.")
    time: datetime


class Erasure(Answer):
    id: str
    status: str = Field(description="`accepted`, `hidden`, `shredded`, then `purged`; or `no_data`.")
    scope: str
    reference: str | None = None
    requested_at: datetime
    receipts: list[Receipt] = Field(default_factory=list)
    waiting_for: list[str] = Field(default_factory=list, description="The sinks that owe a receipt.")
