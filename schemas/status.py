"""The health of a deployment."""

from pydantic import Field

from mnemolog.schemas.fields import Answer


class Part(Answer):
    healthy: bool
    detail: str | None = None


class Pending(Answer):
    """Both are 0 when every acknowledged event is decided and in Milvus; null if a store is away."""

    events: int | None = Field(description="Undecided records of the events topic, of one event or more.")
    vectors: int | None = Field(description="Memories whose current state is not in Milvus yet.")


class Status(Answer):
    healthy: bool
    parts: dict[str, Part]
    pending: Pending
