"""What the learned reader and the profile read of one subject's memories."""

from collections.abc import Iterable, Sequence
from typing import Any

from mnemolog.schemas.record import FINDING, Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.spaces import EmbeddingSpace

_MEMORIES_BACK = 200
_TURNS = 16
_FINDINGS = 400


def read_turns_before(connection: Connection, subject: Subject, turn: Record) -> list[Record]:
    """The last active turns of its conversation session, the newest first."""
    session = rows.session_hash(subject, turn.session_id) or b""
    first, last = turn.number - _MEMORIES_BACK, turn.number - 1
    return _records(
        connection, "turns_before", subject, session=session, first=first, last=last, limit=_TURNS
    )


def read_findings(connection: Connection, subject: Subject) -> list[Record]:
    """The last active ones, the newest first."""
    return _records(
        connection, "findings", subject, repeat=rows.repeat_hash(subject, FINDING), limit=_FINDINGS
    )


def read_lasting(connection: Connection, subject: Subject, audiences: Sequence[str]) -> list[Record]:
    """The semantic memories that are active, and the keys that were retracted."""
    return _records(connection, "lasting", subject, audiences=list(audiences))


def read_by_ids(connection: Connection, subject: Subject, ids: Iterable[str]) -> list[Record]:
    return _records(connection, "by_ids", subject, ids=list(ids))


def memory_ids(connection: Connection, subject: Subject) -> list[str]:
    """Those of deleted memories too."""
    return [id for (id,) in connection.execute(queries("findings")["all_ids"], {"subject": subject.id})]


def read_again(connection: Connection, subject: Subject, space: EmbeddingSpace, numbers: list[int]) -> None:
    """Have the embed processor take these memories once more. Their vectors stay in use meanwhile."""
    parameters = {"subject": subject.id, "space": space.id, "follower": space.embed_follower}
    connection.execute(queries("findings")["read_again"], parameters | {"numbers": numbers})


def _records(connection: Connection, query: str, subject: Subject, **parameters: Any) -> list[Record]:
    found = connection.execute(queries("findings")[query], parameters | {"subject": subject.id}, binary=True)
    return [rows.open_record(subject, *row) for row in found.fetchall()]
