"""What operators did, in a hash chain for each tenant."""

import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from mnemolog.schemas.access import Credential
from mnemolog.sinks.postgres.database import Connection, Database, queries

HOST = "host"
_PAGE = 5_000


class ActRow(NamedTuple):
    tenant: str
    position: int
    time: datetime
    credential: str
    agent: str
    action: str
    subject: str | None
    details: str
    hash: bytes

    def link(self, previous: bytes) -> bytes:
        """The chain's hash after this row: it covers every other column, and the hash before."""
        when = self.time.astimezone(UTC).isoformat(timespec="microseconds")
        return hashlib.sha256(previous + orjson.dumps([*self[:2], when, *self[3:-1]])).digest()


def host_operator(tenant: str) -> Credential:
    """Stands for whoever runs a command on the host, with the settings in place of an API key."""
    return Credential(id=HOST, tenant=tenant, agent=HOST, role="admin", created_at=datetime.now(UTC))


def record_act(
    database: Database, operator: Credential, action: str, /, *, subject: str | None = None, **details: object
) -> None:
    """`details` stay for ever and in the clear: ids and counts, never a user id or a user's text."""
    sql, tenant = queries("acts"), operator.tenant
    text = orjson.dumps(details, option=orjson.OPT_SORT_KEYS).decode()
    with database.transaction() as connection:
        connection.execute(sql["lock"], (tenant,))
        last, previous = connection.execute(sql["last"], (tenant,)).fetchone() or (0, b"")
        now = datetime.now(UTC)
        row = ActRow(tenant, last + 1, now, operator.id, operator.agent, action, subject, text, b"")
        connection.execute(sql["add"], row._replace(hash=row.link(previous)))


def scan_acts(connection: Connection, tenant: str) -> Iterator[ActRow]:
    after = -(2**63)
    while page := connection.execute(queries("acts")["page"], (tenant, after, _PAGE)).fetchall():
        yield from map(ActRow._make, page)
        after = page[-1][1]


def read_acts(connection: Connection, tenant: str, action: str, before: datetime) -> list[ActRow]:
    """Oldest first."""
    return [
        ActRow(*row) for row in connection.execute(queries("acts")["of_action"], (tenant, action, before))
    ]
