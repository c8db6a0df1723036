"""The keyed hashes by which Milvus filters on a session, an intent or an entity."""

from typing import Literal

from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject


def tag(subject: Subject, field: Literal["session_id", "intent", "entities"], value: str) -> bytes:
    return subject.hash(f"tag/{field}", value.casefold() if field == "entities" else value, 8)


def tags_of(subject: Subject, record: Record) -> list[bytes]:
    tags = [tag(subject, "entities", entity) for entity in record.entities]
    if record.session_id is not None:
        tags.append(tag(subject, "session_id", record.session_id))
    if record.intent is not None:
        tags.append(tag(subject, "intent", record.intent))
    return tags
