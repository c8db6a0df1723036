"""Sealed snapshots of large subjects' search tables."""

import os

from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.database import Connection, queries


def read_snapshot(connection: Connection, subject: Subject, format: str) -> tuple[int, bytes] | None:
    """Its seq and its bytes."""
    parameters = {"subject": subject.id, "format": format}
    row = connection.execute(queries("snapshots")["read"], parameters, binary=True).fetchone()
    return None if row is None else (row[0], subject.open(row[1], f"snapshot/{format}/{row[0]}"))


def snapshot_seq(connection: Connection, subject_id: str, format: str) -> int:
    """0 if there is none."""
    row = connection.execute(queries("snapshots")["seq"], (subject_id, format)).fetchone()
    return int(row[0]) if row else 0


def claim_snapshot(connection: Connection, subject_id: str) -> str:
    """Called before the memories are read. A deletion or an erasure after that voids the claim."""
    claim = os.urandom(16).hex()
    connection.execute(queries("snapshots")["claim"], {"subject": subject_id, "claim": claim})
    return claim


def save_snapshot(
    connection: Connection, subject: Subject, claim: str, format: str, seq: int, plain: bytes
) -> bool:
    """False if the claim is void."""
    parameters = {"subject": subject.id, "claim": claim, "format": format, "seq": seq}
    sealed = subject.seal(plain, f"snapshot/{format}/{seq}")
    return connection.execute(queries("snapshots")["save"], parameters | {"sealed": sealed}).rowcount == 1


def large_subjects(connection: Connection, memories: int) -> list[str]:
    return [id for (id,) in connection.execute(queries("snapshots")["large_subjects"], (memories,))]
