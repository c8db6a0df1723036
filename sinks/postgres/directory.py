"""Lists a tenant's subjects with their totals, and a subject's sessions."""

from collections.abc import Sequence
from datetime import datetime

from mnemolog.schemas.reads import Session, Sessions, SessionsQuery, User
from mnemolog.schemas.record import FINDING, OVERVIEW
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, queries


def subjects_after(connection: Connection, tenant: str, after: str | None, limit: int) -> list[str]:
    parameters = {"tenant": tenant, "after": after or "0" * 32, "limit": limit}
    return [id for (id,) in connection.execute(queries("directory")["subjects"], parameters)]


def read_users(connection: Connection, subjects: Sequence[Subject], now: datetime) -> list[User]:
    """In the order of `subjects`, less those that are fenced."""
    parameters = {"subjects": [subject.id for subject in subjects], "hidden": _hidden(subjects), "now": now}
    totals = {id: rest for id, *rest in connection.execute(queries("directory")["totals"], parameters)}
    return [
        User(user_id=subject.user_id, memories=found[0], last_event_at=found[1])
        for subject in subjects
        if subject.user_id is not None and (found := totals.get(subject.id))
    ]


def read_sessions(
    connection: Connection, subject: Subject, audiences: Sequence[str], query: SessionsQuery, now: datetime
) -> Sessions:
    place, number = map(int, query.cursor.split("_")) if query.cursor else (None, None)
    parameters = {"subject": subject.id, "audiences": list(audiences), "hidden": _hidden([subject])}
    page = {"now": now, "place": place, "number": number, "limit": query.limit + 1}
    found = connection.execute(queries("directory")["sessions"], parameters | page).fetchall()
    sessions = [
        Session(
            session_id=rows.open_record(subject, *record).session_id or "",
            memories=count,
            first_at=first_at,
            last_at=last_at,
        )
        for count, first_at, last_at, _, *record in found[: query.limit]
    ]
    return Sessions(sessions=sessions, next_cursor=found[-2][3] if len(found) > query.limit else None)


def _hidden(subjects: Sequence[Subject]) -> list[bytes]:
    return [rows.repeat_hash(subject, key) for subject in subjects for key in (OVERVIEW, FINDING)]
