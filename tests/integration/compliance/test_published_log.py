"""The published log, loaded into an empty database beside the stack's. tests/faults loses the real one."""

import uuid
from dataclasses import replace

import pytest

from mnemolog.compliance.recovery.load_log import Loading
from mnemolog.compliance.recovery.positions import read_stretch
from mnemolog.compliance.recovery.replay import replay_subjects
from mnemolog.compliance.recovery.republish import republish_chains
from mnemolog.sinks.postgres.log import LogEntry, read_published
from mnemolog.sinks.postgres.subjects import read_subjects
from tests.integration.auditing import Tenant


@pytest.fixture
def tenant(stack):
    tenant = Tenant(stack)
    yield tenant
    tenant.close()


@pytest.fixture
def empty(tenant, scratch):
    return replace(tenant.wiring.stores, database=scratch)


def skip_to_now(stores, *names):
    for name in names:
        stretch = read_stretch(stores, name)
        with stores.database.connection() as connection:
            stretch.save(connection, stretch.ends)


def load(stores, subject):
    """The subject's gaps, and the length of its chain."""
    loading = Loading(stores, lambda _: None)
    with stores.database.transaction() as connection:
        loading.run(connection)
        head = read_subjects(connection, [subject]).get(subject)
    return [gap for gap in loading.gaps if subject in gap], head.log_position if head else 0


def write(tenant, count):
    events = [
        {"user_id": "ann", "key": f"k{uuid.uuid4().hex}", "value": 1, "kind": "working"} for _ in range(count)
    ]
    return tenant.admin.send(events, wait=True)


def test_it_gives_the_same_memories_and_leaves_out_what_was_deleted(tenant, empty, eventually):
    skip_to_now(empty, "log", "changes")
    tenant.admin.create_savepoint("kept")
    tenant.admin.delete(write(tenant, 3)[0].memory_id)
    ann = tenant.subject("ann").id
    republish_chains(tenant.wiring.stores, [ann])  # as after a snapshot: each entry now comes twice
    eventually(lambda: load(empty, ann) == ([], 4))

    assert replay_subjects(empty, [ann]).after_digest == tenant.admin.replay(dry_run=True).log_digest
    with empty.database.connection() as connection:
        for query in (
            "SELECT position FROM payloads WHERE subject = %s ORDER BY position",
            "SELECT seq, sealed FROM changes WHERE subject = %s ORDER BY seq",
        ):
            assert connection.execute(query, (ann,)).fetchall() == tenant.sql(query, ann)
        savepoints = connection.execute("SELECT name FROM savepoints WHERE tenant = %s", (tenant.name,))
        assert savepoints.fetchall() == [("kept",)]


def test_a_chain_that_lacks_its_end_or_its_middle_is_a_gap_until_it_is_published_again(
    tenant, empty, eventually
):
    skip_to_now(empty, "log", "changes")
    write(tenant, 2)
    ann = tenant.subject("ann").id
    eventually(lambda: load(empty, ann) == ([], 2))
    write(tenant, 3)

    def published():
        entries = read_published(record.value for record in read_stretch(empty, "log").records(empty))
        return {e.row.position for e in entries if isinstance(e, LogEntry) and e.row.subject == ann}

    eventually(lambda: 5 in published())
    skip_to_now(empty, "log")

    eventually(lambda: load(empty, ann) == ([f"the chain of subject {ann} lacks entries 3 to 5"], 2))
    write(tenant, 1)
    eventually(lambda: 6 in published())
    assert load(empty, ann) == ([f"the chain of subject {ann} lacks entries 3 to 5"], 2)
    republish_chains(tenant.wiring.stores, [ann])
    eventually(lambda: load(empty, ann) == ([], 6))
