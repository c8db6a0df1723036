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


class Stage(Answer):
    workers: int
    handled: int = Field(description="Kafka records so far. Two readings give its rate.")
    lag: int = Field(description="Records that it has yet to handle, as of the last second.")


class Pipeline(Answer):
    stages: dict[str, Stage] = Field(description="By processor, for all tenants together.")


class Status(Answer):
    healthy: bool
    parts: dict[str, Part]
    pending: Pending
