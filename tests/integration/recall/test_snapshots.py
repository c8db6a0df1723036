"""A large subject's snapshot, with "large" cut to a few memories."""

import pytest

from mnemolog.recall.cache import subjects
from mnemolog.recall.cache.snapshot import snapshot_format
from mnemolog.sinks.postgres import search
from mnemolog.sinks.postgres.snapshots import claim_snapshot, read_snapshot, save_snapshot
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.stream_processors import snapshots
from tests.integration.recalling import Tenant, days_ago


class Large:
    def __init__(self, tenant, user, wiring):
        self.tenant, self.user, self.stores, self.database = tenant, user, wiring.stores, wiring.database
        self.subject = wiring.keyring.subjects.find(tenant.name, user)

    @property
    def row(self):
        with self.database.connection() as connection:
            return read_subjects(connection, [self.subject.id])[self.subject.id]

    def stored(self):
        with self.database.connection() as connection:
            return read_snapshot(connection, self.subject, snapshot_format())

    def rows(self):
        with self.database.connection() as connection:
            query = "SELECT count(*) FROM snapshots WHERE subject = %s"
            return connection.execute(query, (self.subject.id,)).fetchone()[0]

    def update(self):
        return snapshots.update_snapshot(self.database, self.subject, self.row)


@pytest.fixture
def large(stack, user, monkeypatch):
    for module in (subjects, snapshots):
        monkeypatch.setattr(module, "SNAPSHOT_MEMORIES", 3)
    monkeypatch.setattr(snapshots, "MOST_BEHIND", 3)
    tenant = Tenant(stack)
    tenant.say(user, "The boiler leaks", "The beagle chewed a shoe", {"key": "boiler", "text": "Boiler: old"})
    stack.settle()
    with tenant.in_process() as (wiring, recall):
        found = Large(tenant, user, wiring)
        asked = {"user_id": user, "query": "boiler", "time": days_ago(0), "timeout": 60}
        found.recall = lambda **options: recall(**asked, **options)
        yield found


def test_a_first_recall_reads_only_what_came_after_the_snapshot(large, stack, eventually, monkeypatch):
    monkeypatch.setattr(snapshots, "_QUIET_SECONDS", 0)
    worker = snapshots.Snapshots(large.stores)
    worker.notice([large.row])
    seq, _ = eventually(lambda: worker.tick() or large.stored())
    assert not large.update()
    large.tenant.say(large.user, {"key": "boiler", "text": "Boiler: new"}, "The boiler was mended")
    stack.settle()

    starts, read_changed = [], search.read_changed
    monkeypatch.setattr(search, "read_changed", lambda *args: starts.append(args[2]) or read_changed(*args))
    cold, plain = large.recall(), large.recall(cache=False)
    assert starts == [seq, 0]
    assert (cold.memories, cold.context) == (plain.memories, plain.context)
    assert "Boiler: new" in cold.context and "Boiler: old" not in cold.context and "leaks" in cold.context


def test_a_damaged_snapshot_is_passed_over(large):
    assert large.update()
    with large.database.connection() as connection:
        connection.execute("UPDATE snapshots SET seq = seq + 1 WHERE subject = %s", (large.subject.id,))
    assert "leaks" in large.recall().context


def test_a_deletion_takes_the_snapshot_and_one_that_is_being_made(large, eventually):
    assert large.update()
    with large.database.connection() as connection:
        claim = claim_snapshot(connection, large.subject.id)
        large.tenant.admin.delete(large.recall().memories[0].id)
        assert large.rows() == 0
        assert not save_snapshot(connection, large.subject, claim, snapshot_format(), 1, b"from before")
    assert large.update()
    large.tenant.admin.erase(user_id=large.user, wait=False)
    eventually(lambda: large.rows() == 0, 60)
    assert not large.update() and large.rows() == 0
