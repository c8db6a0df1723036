"""What only Milvus Lite lets a test see: its files, its crashes and its restarts."""

import os
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus import VectorFilter, VectorIndex, VectorRow
from mnemolog.sinks.milvus.mask import mask
from tests.milvus_lite_server import LiteServer, once_available

ANY = VectorFilter(audiences=None)
MARKER = "marker-9f3c"


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    with LiteServer(tmp_path_factory.mktemp("milvus")) as server:
        yield server


@pytest.fixture
def index(lite):
    index = VectorIndex(lite.url, lite=True)
    yield index
    index.close()


class Person:
    def __init__(self, count):
        self.subject = Subject(uuid.uuid4().hex, MARKER, MARKER, os.urandom(32))
        self.id = self.subject.id
        vectors = np.random.default_rng(count).normal(size=(count, 64)).astype(np.float32)
        self.vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        fields = {"version": 1, "seq": 1, "status": "active", "kind": "episodic", "time": datetime.now(UTC)}
        fields |= {"audience": [f"agent:{MARKER}", f"shared:{MARKER}"], "agent": MARKER, "tags": [MARKER]}
        self.rows = [VectorRow(number=at + 1, vector=vectors[at], **fields) for at in range(count)]
        self.stored = [vector[:3].tobytes() for vector in mask(self.subject, self.vectors)]

    def nearest(self, index, number):
        return index.search(1, self.subject, self.vectors[number - 1], 1, ANY, timeout=30)[0][0]


def test_no_name_and_no_unmasked_vector_reaches_a_file(lite, index):
    alice = Person(20)
    index.upsert(1, alice.subject, alice.rows)
    for _ in ("in the WAL", "in a segment"):
        assert lite.files_with(alice.stored)
        assert not lite.files_with([MARKER.encode(), *(vector[:3].tobytes() for vector in alice.vectors)])
        index.flush()


def test_flush_empties_the_wal(lite, index):
    alice = Person(21)
    for rows in (alice.rows[:10], alice.rows[10:]):
        index.upsert(1, alice.subject, rows)
        assert ".arrow" in {path.suffix for path in lite.files_with(alice.stored)}
        index.flush()
        assert {path.suffix for path in lite.files_with(alice.stored)} == {".parquet"}


def test_purge_leaves_no_byte_of_flushed_unflushed_or_deleted_rows(lite, index):
    alice, bob = Person(100), Person(30)
    for at in range(0, 80, 16):  # enough files to start Lite's own compaction
        index.upsert(1, alice.subject, alice.rows[at : at + 16])
        index.flush()
    index.upsert(1, alice.subject, alice.rows[80:])
    index.upsert(2, alice.subject, alice.rows[:5])
    index.upsert(1, bob.subject, bob.rows)
    index.delete(1, alice.id, [1, 100])
    assert {path.suffix for path in lite.files_with(alice.stored)} == {".arrow", ".parquet"}

    assert index.purge(alice.id) == 103
    assert lite.files_with(alice.stored) == []
    assert lite.files_with(bob.stored)
    assert (len(index.versions(1, bob.id)), bob.nearest(index, 7)) == (30, 7)


def test_purge_takes_the_bytes_that_a_delete_leaves(lite, index):
    alice = Person(10)
    index.upsert(1, alice.subject, alice.rows)
    index.flush()
    index.delete(1, alice.id, range(1, 11))
    index.flush()
    assert lite.files_with(alice.stored)
    assert index.purge(alice.id) == 0
    assert lite.files_with(alice.stored) == []


def test_writers_searches_and_purges_at_once_lose_nothing(lite, index):
    writers, leavers = [Person(200 + n) for n in range(4)], [Person(40 + n) for n in range(6)]

    def write(person):
        own = VectorIndex(lite.url, lite=True, prefix="crowd")
        for at in range(0, len(person.rows), 20):
            own.upsert(1, person.subject, person.rows[at : at + 20])
            assert person.nearest(own, at + 1) == at + 1
        return len(own.versions(1, person.id))

    shared = VectorIndex(lite.url, lite=True, prefix="crowd")

    def leave(person):
        shared.upsert(1, person.subject, person.rows)
        return shared.purge(person.id)

    with ThreadPoolExecutor(10) as pool:
        written, purged = pool.map(write, writers), pool.map(leave, leavers)
        assert [*written, *purged] == [len(person.rows) for person in writers + leavers]
    assert [len(shared.versions(1, person.id)) for person in writers] == [200, 201, 202, 203]
    assert lite.files_with([needle for person in leavers for needle in person.stored]) == []


def test_it_recovers_from_a_kill_with_every_acknowledged_row(lite, index):
    alice, keyed = Person(50), VectorIndex(lite.url, lite=False, prefix="keyed")
    for each in (index, keyed):
        each.upsert(1, alice.subject, alice.rows[:25])
        each.flush()
        each.upsert(1, alice.subject, alice.rows[25:])
        each.delete(1, alice.id, [3])
    lite.kill()
    calls = [index.ping, index.flush, lambda: alice.nearest(index, 1), lambda: index.purge(alice.id)]
    calls += [lambda: index.upsert(1, alice.subject, alice.rows), lambda: index.versions(1, alice.id)]
    for call in calls:
        with pytest.raises(ServiceUnavailable, match="UNAVAILABLE"):
            call()
    lite.start()
    # The second collection has an index, so it comes back released, and a search must load it.
    for each in (index, keyed):
        assert once_available(lambda each=each: alice.nearest(each, 40)) == 40
        assert set(once_available(lambda each=each: each.versions(1, alice.id))) == set(range(1, 51)) - {3}


def test_a_repeated_purge_takes_what_a_crash_left(lite, index, tmp_path):
    half_dropped, torn = Person(15), Person(16)
    index.upsert(1, half_dropped.subject, half_dropped.rows)
    index.flush()
    [segment] = lite.files_with(half_dropped.stored)
    shutil.copy(segment, tmp_path / "segment")
    index.purge(half_dropped.id)
    index.upsert(1, torn.subject, torn.rows)
    lite.kill()
    # As if killed after the partition left the manifest and before its files went,
    segment.parent.mkdir(parents=True)
    shutil.copy(tmp_path / "segment", segment)
    # and in the middle of a write to the WAL, whose rows Lite will then never read.
    [wal] = lite.files_with(torn.stored)
    os.truncate(wal, wal.stat().st_size - 16)
    assert lite.files_with(half_dropped.stored) and lite.files_with(torn.stored)

    lite.start()
    assert [once_available(lambda each=each: index.purge(each.id)) for each in (torn, half_dropped)] == [0, 0]
    assert lite.files_with(half_dropped.stored + torn.stored) == []


def test_a_search_of_a_stalled_server_meets_its_deadline(lite, index):
    alice = Person(5)
    index.upsert(1, alice.subject, alice.rows)
    with lite.paused(), pytest.raises(ServiceUnavailable, match="DEADLINE_EXCEEDED"):
        index.search(1, alice.subject, alice.vectors[0], 1, ANY, timeout=0.05)
    assert alice.nearest(index, 2) == 2


def test_wrong_settings_are_named(lite, index):
    index.ensure(1, 64)
    with pytest.raises(SetupRequired, match=r"milvus\.lite = true"):
        VectorIndex(lite.url, lite=False).ensure(1, 64)
    with pytest.raises(SetupRequired, match=r"milvus\.url"):
        VectorIndex("vectors.db").ensure(1, 64)


def test_the_read_path_does_not_load_pandas(lite):
    script = f"""
import sys
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus import VectorFilter, VectorIndex
assert "grpc" not in sys.modules
subject = Subject("0" * 32, "acme", "alice", bytes(32))
VectorIndex("{lite.url}", lite=True).search(1, subject, [1.0] * 64, 1, VectorFilter(audiences=None), 30)
assert not {{"pandas", "pyarrow", "pymilvus"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
