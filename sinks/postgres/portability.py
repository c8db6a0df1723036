"""Reads a subject's log for an export, and keeps the parts of an import until the last has come."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import orjson

from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres import rows
from mnemolog.sinks.postgres.database import Connection, Database, queries

_PAGE = 250


def export_log(database: Database, subject: Subject, until: int) -> Iterator[list[dict[str, Any]]]:
    """Pages of `event` lines, up to a position. No connection is kept between them."""
    sql, bounds = queries("portability"), {"subject": subject.id, "until": until}
    places: defaultdict[int, list[tuple[str, int, int]]] = defaultdict(list)
    with database.connection() as connection:
        for position, memory_id, seq, number in connection.execute(sql["places"], bounds, binary=True):
            places[position].append((memory_id, seq, number))
    for after in range(0, until, _PAGE):
        page = bounds | {"after": after, "until": min(after + _PAGE, until)}
        wanted = [place for position in range(after, after + _PAGE) for place in places.get(position + 1, ())]
        keys = {"memories": [place[0] for place in wanted], "seqs": [place[1] for place in wanted]}
        with database.connection() as connection:
            entries = connection.execute(sql["entries"], page, binary=True).fetchall()
            found = {
                seq: rest for seq, *rest in connection.execute(sql["changes"], bounds | keys, binary=True)
            }
        lines = []
        for position, recorded_at, agent, op, outcome, payload in entries:
            said = orjson.loads(subject.open(payload, f"payload/{position}")) if payload else {}
            changes = [
                _change(subject, memory_id, number, *found[seq])
                for memory_id, seq, number in places.get(position, ())
                if seq in found
            ]
            lines.append(
                {
                    "type": "event",
                    "id": (said.get("event") or said.get("command") or {}).get("id"),
                    "recorded_at": recorded_at,
                    "agent_id": agent,
                    "op": op,
                    **said,
                    "outcome": orjson.loads(subject.open(outcome, f"outcome/{position}")),
                    "changes": changes,
                }
            )
        yield lines


def _change(
    subject: Subject, memory_id: str, number: int, action: str, version: int, sealed: bytes | None
) -> dict[str, Any]:
    record = sealed and msgspec.to_builtins(rows.open_record(subject, memory_id, version, sealed))
    return {"action": action, "memory_id": memory_id, "number": number, "version": version, "record": record}


def stage_part(connection: Connection, subject: Subject, id: str, part: int, lines: bytes) -> None:
    """The caller has locked the subject, and has seen no fence."""
    sealed = subject.seal(lines, f"import/{id}/{part}")
    connection.execute(
        queries("portability")["stage"], {"subject": subject.id, "id": id, "part": part, "sealed": sealed}
    )


def take_part(connection: Connection, subject: Subject, id: str, part: int) -> bytes | None:
    row = connection.execute(
        queries("portability")["take_part"], (subject.id, id, part), binary=True
    ).fetchone()
    return subject.open(row[0], f"import/{id}/{part}") if row else None


def drop_parts(connection: Connection, subject_id: str) -> None:
    connection.execute(queries("portability")["unstage"], (subject_id,))


def held_elsewhere(connection: Connection, subject: Subject, ids: Sequence[str]) -> bool:
    """Whether another user of the tenant has a memory with one of these ids."""
    parameters = {"ids": list(ids), "subject": subject.id, "tenant": subject.tenant}
    [(found,)] = connection.execute(queries("portability")["held_elsewhere"], parameters)
    return bool(found)
