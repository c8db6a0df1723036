"""A replay gives each memory that it rebuilds a seq which no change has."""

from contextlib import closing
from types import SimpleNamespace

from mnemolog.compliance.recovery.replay import replay_subjects
from mnemolog.sinks.keyring import Keyring
from mnemolog.sinks.keyring.store import SqliteStore
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.sinks.postgres.upkeep import MemoryReader
from tests.integration.scratch import stored, version

FIRST, SECOND = (f"{n:032x}" for n in (1, 2))


def test_upkeep_follows_them_with_their_last_changes(scratch, tmp_path):
    with closing(Keyring(SqliteStore(tmp_path / "keyring"))) as keyring:
        [subject] = keyring.subjects.ensure("t", ["ann"])
        stored(scratch, version(FIRST, 1), version(SECOND, 1), version(FIRST, 2), subject=subject)
        with scratch.connection() as connection:
            connection.execute("DELETE FROM memories")
        replayed = replay_subjects(SimpleNamespace(database=scratch, keyring=keyring), [subject.id])
    assert replayed.ok and replayed.differing == 2
    with scratch.connection() as connection:
        head = read_subjects(connection, [subject.id])[subject.id]
    [page] = MemoryReader(scratch, subject).changed(0, head.memory_seq)
    assert [(row.id, row.action) for row in page] == [(SECOND, "created"), (FIRST, "updated")]
