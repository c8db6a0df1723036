"""A record of the events topic that could not be read. Its content is never copied from there."""

from datetime import datetime

from pydantic import Field

from mnemolog.schemas.fields import Answer

DEAD_LETTER_TYPE = "mnemolog.dead-letter.v1"


class DeadLetter(Answer):
    id: str = Field(description="The record's partition and offset, as `3-1042`.")
    cause: str = Field(description="Such as `not_sealed`, `broken_seal`, `malformed` or `revoked`.")
    detail: str
    tenant: str | None = None
    subject: str | None = None
    size: int = Field(description="The record's size in bytes.")
    time: datetime
    retryable: bool = Field(description="False for a record that is no envelope.")
    retried_at: datetime | None = None

    @property
    def place(self) -> tuple[int, int]:
        partition, offset = self.id.split("-")
        return int(partition), int(offset)


class DeadLetters(Answer):
    dead_letters: list[DeadLetter]
