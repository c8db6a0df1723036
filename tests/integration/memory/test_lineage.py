"""What a deletion loads, in a database of its own beside the stack's."""

import uuid
from importlib.resources import files

import psycopg
import pytest

from mnemolog.schemas.read_set import ReadSet
from mnemolog.sinks.postgres import erasures, migrations, rows
from mnemolog.sinks.postgres.working_set import load_working_set
from tests.integration.scratch import stored, version

TURN, LATER_TURN, FACT, SUMMARY, COUNTER, OTHER_TURN, OTHER_FACT = (f"{n:032x}" for n in range(1, 8))


def with_a_past(scratch):
    """The fact no longer names the turn that first gave it. The counter and the other fact never did."""
    return stored(
        scratch,
        *(version(id, 1) for id in (TURN, LATER_TURN, OTHER_TURN)),
        version(FACT, 1, TURN),
        version(FACT, 2, LATER_TURN),
        version(SUMMARY, 1, FACT),
        *(version(COUNTER, number) for number in range(1, 20)),
        *(version(OTHER_FACT, number, OTHER_TURN) for number in range(1, 20)),
    )


def family(scratch, subject, root):
    with scratch.transaction() as connection:
        loaded = load_working_set(connection, {subject: ReadSet(descendants_of={root})})
    return {change.record.id for change in loaded.history[subject.id]}


@pytest.fixture
def unsealed(monkeypatch):
    ids, open_record = set(), rows.open_record
    monkeypatch.setattr(rows, "open_record", lambda s, id, *rest: ids.add(id) or open_record(s, id, *rest))
    return ids


def test_a_deletion_reaches_past_origins_and_unseals_no_other_history(scratch, unsealed):
    assert family(scratch, with_a_past(scratch), TURN) == {TURN, FACT, SUMMARY}
    assert unsealed == {TURN, LATER_TURN, FACT, SUMMARY}


@pytest.mark.parametrize(
    "changes",
    [
        [version(FACT, 1), version(FACT, 2, TURN, action="backfilled"), version(FACT, 2, action="amended")],
        [version(FACT, 1, TURN), version(FACT, 1, LATER_TURN, action="reinforced")],
    ],
)
def test_it_reaches_an_origin_that_was_never_current_or_left_within_a_version(scratch, changes):
    assert family(scratch, stored(scratch, version(TURN, 1), *changes), TURN) == {TURN, FACT}


def test_rows_from_before_the_migration_are_traced_once(scratch, unsealed):
    subject = with_a_past(scratch)
    with psycopg.connect(scratch.url) as connection:
        connection.execute("DROP TABLE lineage, untraced")
        connection.execute(files(migrations).joinpath("0007_lineage.sql").read_bytes())
    assert family(scratch, subject, TURN) == {TURN, FACT, SUMMARY}
    unsealed.clear()
    assert family(scratch, subject, TURN) == {TURN, FACT, SUMMARY}
    assert unsealed.isdisjoint({COUNTER, OTHER_FACT})


def test_an_erasure_takes_the_subjects_lineage_and_no_other(scratch):
    erased, kept = with_a_past(scratch), with_a_past(scratch)
    with scratch.connection() as connection:
        erasures.fence(connection, "t", [erased.id])
        erasures.purge(connection, erased.id, uuid.uuid4().hex)
        assert connection.execute("SELECT DISTINCT subject FROM lineage").fetchall() == [(kept.id,)]
