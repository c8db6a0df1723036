"""The health of a deployment, and its dead letters."""

from datetime import datetime

from pydantic import Field

from mnemolog.schemas.fields import Answer


class Part(Answer):
    healthy: bool
    detail: str | None = None


class Pending(Answer):
    """Both are 0 when every acknowledged event is decided and in Milvus; null if a store is down."""

    events: int | None = Field(description="Undecided records of the events topic, of one event or more.")
    vectors: int | None = Field(description="Memories whose current state is not in Milvus yet.")


class Stage(Answer):
    workers: int
    handled: int = Field(description="Kafka records so far. Two readings give its rate.")
    lag: int = Field(description="Records that it has yet to handle, as of the last second.")


class Pipeline(Answer):
    stages: dict[str, Stage] = Field(description="By processor, for all tenants together.")


class Status(Answer):
    healthy: bool
    cause: str | None = Field(None, description="The first unhealthy part, and what is wrong with it.")
    parts: dict[str, Part] = Field(description="Each comes before those that depend on it.")
    pending: Pending
    held: int | None = Field(
        None, description="What waits for a review in the key's tenant, or for an operator in all tenants."
    )


DEAD_LETTER_TYPE = "mnemolog.dead-letter.v1"


class DeadLetter(Answer):
    """A record of the events topic that could not be read. Its content is never copied from there."""

    id: str = Field(description="The record's partition and offset, as `3-1042`.")
    cause: str = Field(description="Such as `not_sealed`, `broken_seal`, `malformed` or `revoked`.")
    detail: str
    tenant: str | None = None
    subject: str | None = None
    size: int = Field(description="The record's size in bytes.")
    time: datetime
    retryable: bool = Field(description="False for a record that is no envelope, or whose key was refused.")
    retried_at: datetime | None = None

    @property
    def place(self) -> tuple[int, int]:
        partition, offset = self.id.split("-")
        return int(partition), int(offset)


class DeadLetters(Answer):
    dead_letters: list[DeadLetter]
