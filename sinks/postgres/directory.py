"""Lists a tenant's subjects with their totals, and a subject's sessions and moments of change."""

from collections.abc import Sequence
from datetime import datetime

from mnemolog.schemas.reads import Clock, Session, Sessions, SessionsQuery, User
from mnemolog.schemas.record import FINDING, OVERVIEW
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, queries
from mnemolog.sinks.postgres.working_set import read_histories

_HISTORIES_AT_ONCE = 500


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


def read_moments(
    connection: Connection, subject: Subject, audiences: Sequence[str], clock: Clock, now: datetime
) -> list[datetime]:
    """Each past time at which a listing by this clock changes, oldest first."""
    parameters = {"subject": subject.id, "audiences": list(audiences), "hidden": _hidden([subject])}
    found = connection.execute(queries("directory")["moments"], parameters | {"clock": clock}, binary=True)
    moments: set[datetime | None] = set()
    changed = []
    for id, begins, expires in found.fetchall():
        if id is None:
            moments.update((begins, expires))
        else:
            changed.append(id)
    for at in range(0, len(changed), _HISTORIES_AT_ONCE):
        for change in read_histories(connection, subject, changed[at : at + _HISTORIES_AT_ONCE]):
            record = change.record
            if clock == "as_of":
                moments.update((record.true_from or record.time, record.true_until, record.expires_at))
            else:
                moments.update((record.updated_at, record.expires_at))
    return sorted(moment for moment in moments if moment and moment <= now)


def _hidden(subjects: Sequence[Subject]) -> list[bytes]:
    return [rows.repeat_hash(subject, key) for subject in subjects for key in (OVERVIEW, FINDING)]
