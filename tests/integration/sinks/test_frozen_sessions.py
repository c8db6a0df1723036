"""Which sessions a worker that is held up may end."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import psycopg
import pytest

from mnemolog import ServiceUnavailable
from mnemolog.sinks.postgres.faults import end_frozen
from mnemolog.sinks.postgres.subjects import lock_subjects, touch_subjects
from tests.integration.harness import eventually
from tests.integration.scratch import stored

WAITING = "SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid' AND datname = current_database()"


@contextmanager
def in_a_copy(connection, id):
    lock_subjects(connection, {id: "t"})
    with connection.cursor().copy("COPY payloads FROM STDIN"):
        yield


@contextmanager
def after_a_pipeline(connection, id):
    touch_subjects(connection, [id])
    yield


def ended(database, after=0):
    with database.connection() as connection:
        return end_frozen(connection, timedelta(seconds=after))


def waiting_for(pool, database, id):
    def lock():
        with database.transaction() as connection:
            return lock_subjects(connection, {id: "t"})

    locked = pool.submit(lock)
    with database.connection() as connection:
        eventually(lambda: connection.execute(WAITING).rowcount)
    return locked


@pytest.mark.parametrize("frozen", [in_a_copy, after_a_pipeline])
def test_one_is_ended_once_it_is_old_and_holds_up_another(scratch, frozen):
    id = stored(scratch).id
    with (
        ThreadPoolExecutor() as pool,
        pytest.raises(ServiceUnavailable),
        scratch.transaction() as connection,
        frozen(connection, id),
    ):
        unwaited = ended(scratch)
        locked = waiting_for(pool, scratch, id)
        young, old = ended(scratch, after=600), ended(scratch)
    # Outside the block, where the ended session's error cannot take a failed assertion's place.
    assert (unwaited, young, old) == (0, 0, 1)
    assert id in locked.result(30)


def test_an_operators_session_is_left_alone(scratch):
    id = stored(scratch).id
    with ThreadPoolExecutor() as pool, psycopg.connect(scratch.url) as operator:
        operator.execute("SELECT FROM subjects FOR UPDATE")
        waiting_for(pool, scratch, id)
        assert ended(scratch) == 0
