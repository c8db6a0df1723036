"""What a rollback reads: savepoints, and memories' changes with their authors."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from mnemolog.schemas.audit import Savepoint
from mnemolog.schemas.record import Authored
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.chains import FIRST
from mnemolog.sinks.postgres.database import Connection, queries


def add_savepoint(connection: Connection, tenant: str, savepoint: Savepoint) -> bool:
    """False if the name is taken."""
    row = (tenant, savepoint.name, savepoint.time, savepoint.operator)
    return connection.execute(queries("rollback")["add_savepoint"], row).rowcount == 1


def read_savepoints(connection: Connection, tenant: str, name: str | None = None) -> list[Savepoint]:
    found = connection.execute(queries("rollback")["savepoints"], {"tenant": tenant, "name": name})
    return [Savepoint(name=name, time=time, operator=operator) for name, time, operator in found]


def drop_savepoint(connection: Connection, tenant: str, name: str) -> bool:
    return connection.execute(queries("rollback")["drop_savepoint"], (tenant, name)).rowcount == 1


def written_by(
    connection: Connection, tenant: str, agent: str, since: datetime, after: str | None, limit: int
) -> list[str]:
    """The subjects for which the agent has sent anything since then, in order of id."""
    parameters = {"tenant": tenant, "agent": agent, "since": since, "after": after or FIRST, "limit": limit}
    return [id for (id,) in connection.execute(queries("rollback")["written_by"], parameters)]


def changed_since(connection: Connection, subject: Subject, since: datetime) -> list[str]:
    return [id for (id,) in connection.execute(queries("rollback")["changed_since"], (subject.id, since))]


def changed_with(connection: Connection, subject: Subject, positions: Iterable[int]) -> list[str]:
    """The memories that these entries changed."""
    found = connection.execute(queries("rollback")["changed_with"], (subject.id, list(positions)))
    return [id for (id,) in found]


def read_authored(connection: Connection, subject: Subject, ids: Iterable[str]) -> dict[str, list[Authored]]:
    """Each memory's changes, oldest first."""
    parameters = {"subject": subject.id, "ids": list(ids)}
    found = connection.execute(queries("rollback")["authored"], parameters, binary=True)
    histories: defaultdict[str, list[Authored]] = defaultdict(list)
    for id, version, sealed, *rest in found:
        histories[id].append(Authored(sealed and rows.open_record(subject, id, version, sealed), *rest))
    return dict(histories)
