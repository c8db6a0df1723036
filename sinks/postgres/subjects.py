"""The row that each subject has: its fence, its `seq` and the head of its log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from mnemolog.sinks.postgres.database import Connection, Database, array, queries


@dataclass(slots=True)
class SubjectRow:
    id: str
    tenant: str
    seq: int
    memory_seq: int
    last_number: int
    log_position: int
    chain_head: bytes
    fenced_at: datetime | None
    erasure_id: str | None


def lock_subjects(connection: Connection, tenants: Mapping[str, str]) -> dict[str, SubjectRow]:
    """Lock these subjects (id to tenant) until the transaction ends, making the rows that are missing."""
    ids = sorted(tenants)
    sql = queries("subjects")
    if len(ids) == 1 and (row := connection.execute(sql["lock_one"], ids, binary=True).fetchone()):
        return {row[0]: SubjectRow(*row)}
    rows = connection.execute(
        sql["create"], (array(ids), [tenants[id] for id in ids]), binary=True
    ).fetchall()
    if len(rows) < len(ids):  # A new row is this transaction's already.
        rows = connection.execute(sql["lock"], (array(ids),), binary=True).fetchall()
    return {row[0]: SubjectRow(*row) for row in rows}


def read_subjects(connection: Connection, ids: Iterable[str]) -> dict[str, SubjectRow]:
    rows = connection.execute(queries("subjects")["read"], (array(ids),), binary=True)
    return {row[0]: SubjectRow(*row) for row in rows}


def save_subjects(connection: Connection, subject_rows: Iterable[SubjectRow]) -> None:
    """Each saved row is a record on the change stream."""
    rows = [(h.seq, h.memory_seq, h.last_number, h.log_position, h.chain_head, h.id) for h in subject_rows]
    if len(rows) == 1:
        connection.execute(queries("subjects")["save"], rows[0])
    elif rows:
        connection.cursor().executemany(queries("subjects")["save"], rows)


def touch_subjects(connection: Connection, ids: Iterable[str]) -> None:
    """Make the followers look at these subjects again."""
    connection.cursor().executemany(queries("subjects")["touch"], [(id,) for id in sorted(ids)])


def live_subjects(database: Database, page: int = 500) -> Iterator[list[str]]:
    """The ids of all subjects that are not fenced, a page at a time."""
    after = "0" * 32
    while True:
        with database.connection() as connection:
            ids = [id for (id,) in connection.execute(queries("subjects")["page"], (after, page))]
        if not ids:
            return
        yield ids
        after = ids[-1]


def read_cursors(connection: Connection, follower: str, ids: Iterable[str]) -> dict[str, int]:
    """The last seq of each subject that the follower has dealt with."""
    found = dict.fromkeys(ids, 0)
    found.update(connection.execute(queries("subjects")["cursors"], (array(found), follower)).fetchall())
    return found


def move_cursors(
    connection: Connection, follower: str, moves: Mapping[str, tuple[int, int]]
) -> dict[str, int]:
    """Moves each subject's cursor from a start to an end. Gives where those of the unfenced now stand."""
    ids = sorted(moves)
    parameters = {
        "follower": follower,
        "subjects": array(ids),
        "from": array(moves[id][0] for id in ids),
        "to": array(moves[id][1] for id in ids),
    }
    return dict(connection.execute(queries("subjects")["move_cursors"], parameters).fetchall())


def rewind_cursors(connection: Connection, followers: Iterable[str], ids: Iterable[str]) -> None:
    """Has these followers start the subjects again, when they next look at them."""
    connection.execute(queries("subjects")["rewind_cursors"], (array(ids), list(followers)))
