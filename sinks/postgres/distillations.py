"""How far each conversation session is distilled, and why not."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from mnemolog.schemas.record import Record
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.subjects import SubjectRow


class SessionClaim(NamedTuple):
    id: str
    subject: str
    session_hash: bytes
    position: int
    number: int
    attempts: int


class DistillationProgress(NamedTuple):
    id: str
    subject: str
    session_hash: bytes
    status: str
    attempts: int
    cause: str | None
    due_at: datetime | None
    updated_at: datetime


def note_sessions(connection: Connection, subjects: Sequence[tuple[SubjectRow, timedelta | None]]) -> None:
    """Each comes with its tenant's idle time, or with None if its new turns are to be skipped."""
    parameters = {
        "subjects": [subject_row.id for subject_row, _ in subjects],
        "tenants": [subject_row.tenant for subject_row, _ in subjects],
        "positions": [subject_row.log_position for subject_row, _ in subjects],
        "idle": [idle for _, idle in subjects],
    }
    connection.execute(queries("distillations")["note"], parameters)


def claim_session(connection: Connection, lease: timedelta) -> SessionClaim | None:
    """One that is due. No other worker gets it until the lease runs out."""
    row = connection.execute(queries("distillations")["claim"], (lease,)).fetchone()
    return SessionClaim(*row) if row else None


def extend_claims(connection: Connection, ids: Collection[str], lease: timedelta) -> None:
    connection.execute(queries("distillations")["extend"], (lease, list(ids)))


def advance(connection: Connection, claim: SessionClaim, number: int) -> None:
    connection.execute(queries("distillations")["advance"], (number, claim.id))


def finish(
    connection: Connection,
    claim: SessionClaim,
    status: str,
    cause: str | None = None,
    due_at: datetime | None = None,
) -> None:
    attempts = claim.attempts + 1 if status in ("retrying", "failed") else claim.attempts
    parameters = {"id": claim.id, "position": claim.position, "attempts": attempts}
    connection.execute(
        queries("distillations")["finish"], parameters | {"status": status, "cause": cause, "due_at": due_at}
    )


def drop(connection: Connection, claim: SessionClaim) -> None:
    connection.execute(queries("distillations")["drop"], (claim.id,))


def read_turns(
    connection: Connection, subject: Subject, session_hash: bytes, limit: int | None
) -> list[Record]:
    parameters = {"subject": subject.id, "session": session_hash, "limit": limit}
    found = connection.execute(queries("distillations")["turns"], parameters, binary=True)
    return [rows.open_record(subject, *row) for row in found.fetchall()]


def read_progress(
    connection: Connection,
    tenant: str,
    statuses: Sequence[str],
    limit: int,
    *,
    id: str | None = None,
    subject_id: str | None = None,
) -> list[DistillationProgress]:
    """The latest first."""
    parameters = {
        "tenant": tenant,
        "statuses": list(statuses),
        "limit": limit,
        "id": id,
        "subject": subject_id,
    }
    return [
        DistillationProgress(*row) for row in connection.execute(queries("distillations")["list"], parameters)
    ]


def count_unfinished(connection: Connection, tenant: str) -> dict[str, int]:
    return dict(connection.execute(queries("distillations")["counts"], (tenant,)).fetchall())


def retry(connection: Connection, tenant: str, id: str, now: datetime) -> None:
    connection.execute(queries("distillations")["retry"], (now, tenant, id))
