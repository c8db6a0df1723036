"""Which call to a model first added each text that spans have held."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from mnemolog.sinks.postgres.database import Connection, queries

# A subject's id, and its hash of a turn's role and text.
Place = tuple[str, bytes]


class Sighting(NamedTuple):
    adder: bytes | None  # None in a call's history
    time: datetime


@contextmanager
def first_sightings(connection: Connection, places: Collection[Place]) -> Iterator[dict[Place, Sighting]]:
    """Those that are known, under their subjects' locks. What the block changes in them is stored."""
    sql, ids = queries("traced_turns"), [id for id, _ in places]
    with connection.transaction():
        connection.execute(sql["lock"], (sorted(set(ids)),))
        rows = connection.execute(sql["read"], (ids, [turn for _, turn in places]))
        before = {(subject, turn): Sighting(*rest) for subject, turn, *rest in rows}
        yield (after := dict(before))
        if changed := [(*place, *first) for place, first in after.items() if before.get(place) != first]:
            connection.execute(sql["write"], [list(column) for column in zip(*changed, strict=True)])
