"""A tenant's changed memories in one order, for stores that follow over HTTP."""

from typing import NamedTuple

from mnemolog.sinks.postgres.database import Connection, queries

_SUBJECTS = 500
_ENOUGH = 5_000


class FeedRow(NamedTuple):
    position: int
    subject: str
    number: int  # 0 if the subject is erased
    # These are None if the subject has been fenced since.
    id: str | None
    version: int
    sealed: bytes


def read_feed(connection: Connection, tenant: str, after: int, limit: int) -> tuple[list[FeedRow], bool]:
    """A page, and whether more may follow at once."""

    def page() -> list[FeedRow]:
        found = connection.execute(queries("feed")["page"], (tenant, after, limit), binary=True)
        return [FeedRow(*row) for row in found]

    if len(rows := page()) == limit:
        return rows, True
    unfinished = _collect(connection, tenant)
    return (rows := page()), unfinished or len(rows) == limit


def _collect(connection: Connection, tenant: str) -> bool:
    """Moves what has changed to the end of the feed. True if it left some for the next call."""
    sql = queries("feed")
    with connection.transaction():
        connection.execute(sql["lock"], (tenant,))
        [(start,)] = connection.execute(sql["start"], (tenant,))
        behind, added = connection.execute(sql["behind"], (tenant, _SUBJECTS)).fetchall(), 0
        for subject, after, until, fenced in behind:
            if added >= _ENOUGH:
                return True
            place = {
                "subject": subject,
                "tenant": tenant,
                "start": start + added,
                "after": after,
                "until": until,
            }
            added += connection.execute(sql["erased" if fenced else "collect"], place).rowcount
    return len(behind) == _SUBJECTS
