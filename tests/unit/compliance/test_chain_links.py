"""Whatever is done to a chain of random length, the damage that is named is exactly that."""

import random
from datetime import UTC, datetime

import pytest

from mnemolog.compliance.audit.chain_check import Links
from mnemolog.sinks.postgres.rows import LogRow

OTHER = {
    "event_hash": b"e" * 16,
    "body_hash": b"b" * 16,
    "recorded_at": datetime(2020, 1, 1, tzinfo=UTC),
    "credential": "other",
    "agent": "other",
    "op": "other",
    "status": "other",
    "outcome": b"other",
    "digests": b"other",
    "hash": b"h" * 32,
    "redacted_changes": [1],
    "redacted_payloads": [1],
    "subject": "f" * 32,
}


def chain(rng):
    rows, previous = [], b""
    for position in range(1, rng.randint(4, 30)):
        blobs = [rng.randbytes(16) for _ in range(4)]
        header = (datetime.now(UTC), "key", "agent", "event", "applied")
        row = LogRow("a" * 32, position, *blobs[:2], *header, *blobs[2:], b"")
        previous = row.link(previous)
        rows.append(row._replace(hash=previous))
    return rows


def judged(rows):
    links = Links("tenant", "chain")
    for row in sorted(rows, key=lambda row: row.position):
        links.add(row)
    return [(each.kind, each.position) for each in links.damage()]


def test_every_column_is_tried():
    assert set(OTHER) == set(LogRow._fields) - {"position"}


@pytest.mark.parametrize("seed", range(25))
def test_a_change_to_any_column_is_named_at_its_row_alone(seed):
    rng = random.Random(seed)
    rows = chain(rng)
    assert judged(rows) == []
    for column, value in OTHER.items():
        at = rng.randrange(len(rows))
        changed = [*rows[:at], rows[at]._replace(**{column: value}), *rows[at + 1 :]]
        assert judged(changed) == [("changed", at + 1)], column


@pytest.mark.parametrize("seed", range(25))
def test_a_swap_names_both_rows_and_a_drop_names_the_first(seed):
    rng = random.Random(seed)
    rows = chain(rng)
    first, second = sorted(rng.sample(range(1, len(rows) + 1), 2))
    moved = {first: second, second: first}
    swapped = [row._replace(position=moved.get(row.position, row.position)) for row in rows]
    assert judged(swapped) == [("reordered", first), ("reordered", second)]
    assert judged([row for row in rows if not first <= row.position < second]) == [("dropped", first)]
