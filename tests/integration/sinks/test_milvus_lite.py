"""What only Milvus Lite lets a test see: its files, its crashes and its restarts."""

import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from pymilvus import MilvusClient

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.metrics import PROCESS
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
    index.ensure(1, 64)
    yield index
    index.close()


class Person:
    """All share a partition, unless their first digits are given."""

    def __init__(self, count, digits="abcd"):
        self.subject = Subject(digits + uuid.uuid4().hex[4:], MARKER, MARKER, os.urandom(32))
        self.id = self.subject.id
        vectors = np.random.default_rng(count).normal(size=(count, 64)).astype(np.float32)
        self.vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        fields = {"version": 1, "seq": 1, "status": "active", "kind": "episodic", "time": datetime.now(UTC)}
        fields |= {"audience": [f"agent:{MARKER}", f"shared:{MARKER}"], "agent": MARKER, "tags": [MARKER]}
        self.rows = [VectorRow(number=at + 1, vector=vectors[at], **fields) for at in range(count)]
        self.stored = [vector[:3].tobytes() for vector in mask(self.subject, self.vectors)]

    def nearest(self, index, number):
        return index.search(1, self.subject, self.vectors[number - 1], 1, ANY, timeout=30)[0][0]


def erase(index, *people):
    counts = [index.purge(person.id) for person in people]
    index.compact_subjects([person.id for person in people])
    return counts


def test_no_name_and_no_unmasked_vector_reaches_a_file(lite, index):
    alice = Person(20)
    index.upsert(1, {alice.subject: alice.rows})
    for _ in ("in the WAL", "in a segment"):
        assert lite.files_with(alice.stored)
        assert not lite.files_with([MARKER.encode(), *(vector[:3].tobytes() for vector in alice.vectors)])
        index.flush()


def test_flush_empties_the_wal(lite, index):
    alice = Person(21)
    for rows in (alice.rows[:10], alice.rows[10:]):
        index.upsert(1, {alice.subject: rows})
        assert ".arrow" in {path.suffix for path in lite.files_with(alice.stored)}
        index.flush()
        assert {path.suffix for path in lite.files_with(alice.stored)} == {".parquet"}


def test_an_erasure_leaves_no_byte_of_flushed_unflushed_or_deleted_rows(lite, index):
    alice, bob = Person(100), Person(30)
    for at in range(0, 80, 16):  # enough files to start Lite's own compaction
        index.upsert(1, {alice.subject: alice.rows[at : at + 16]})
        index.flush()
    index.upsert(1, {alice.subject: alice.rows[80:]})
    index.ensure(2, 64)
    index.upsert(2, {alice.subject: alice.rows[:5]})
    index.upsert(1, {bob.subject: bob.rows})
    index.delete(1, alice.id, [1, 100])
    assert {path.suffix for path in lite.files_with(alice.stored)} == {".arrow", ".parquet"}

    assert erase(index, alice) == [103]
    assert lite.files_with([*alice.stored, alice.id.encode()]) == []
    assert lite.files_with(bob.stored)
    assert (len(index.versions(1, bob.id)), bob.nearest(index, 7)) == (30, 7)


def test_compaction_takes_deleted_and_replaced_vectors_and_rewrites_no_other_file(lite, index):
    alice, neighbour, replacement = Person(10, "1000"), Person(11, "1001"), Person(12)
    for person in (neighbour, alice):
        index.upsert(1, {person.subject: person.rows})
        index.flush()
    untouched = lite.files_with(neighbour.stored)
    index.delete(1, alice.id, [1, 2])
    index.upsert(1, {alice.subject: replacement.rows[1:3]})  # one that was deleted, and one that was not
    index.flush()
    assert all(lite.files_with([gone]) for gone in alice.stored[:3])
    index.compact_subjects([alice.id])
    assert lite.files_with(alice.stored[:3]) == []
    assert lite.files_with(neighbour.stored) == untouched
    assert (set(index.versions(1, alice.id)), alice.nearest(index, 9)) == (set(range(2, 11)), 9)


def test_many_erasures_cost_one_compaction_for_each_partition(lite, index):
    people = [Person(2, f"{2 + n % 2}000") for n in range(24)]
    index.upsert(1, {person.subject: person.rows for person in people})
    before = PROCESS.get_sample_value("mnemolog_milvus_compactions_total")
    assert erase(index, *people[4:]) == [2] * 20
    assert PROCESS.get_sample_value("mnemolog_milvus_compactions_total") - before == 2 * len(index.spaces())
    assert lite.files_with([needle for person in people[4:] for needle in person.stored]) == []
    assert all(len(index.versions(1, person.id)) == 2 for person in people[:4])


def test_writers_searches_and_purges_at_once_lose_nothing(lite, index):
    writers, leavers = [Person(200 + n) for n in range(4)], [Person(40 + n) for n in range(6)]

    def write(person):
        own = VectorIndex(lite.url, lite=True, prefix="crowd")
        for at in range(0, len(person.rows), 20):
            own.upsert(1, {person.subject: person.rows[at : at + 20]})
            assert person.nearest(own, at + 1) == at + 1
        return len(own.versions(1, person.id))

    shared = VectorIndex(lite.url, lite=True, prefix="crowd")

    shared.ensure(1, 64)

    def leave(person):
        shared.upsert(1, {person.subject: person.rows})
        return erase(shared, person)[0]

    with ThreadPoolExecutor(10) as pool:
        written, purged = pool.map(write, writers), pool.map(leave, leavers)
        assert [*written, *purged] == [len(person.rows) for person in writers + leavers]
    assert [len(shared.versions(1, person.id)) for person in writers] == [200, 201, 202, 203]
    assert lite.files_with([needle for person in leavers for needle in person.stored]) == []


def test_it_recovers_from_a_kill_with_every_acknowledged_row(lite, index):
    alice, keyed = Person(50), VectorIndex(lite.url, lite=False, prefix="keyed")
    for each in (index, keyed):
        each.ensure(1, 64)
        each.upsert(1, {alice.subject: alice.rows[:25]})
        each.flush()
        each.upsert(1, {alice.subject: alice.rows[25:]})
        each.delete(1, alice.id, [3])
    lite.kill()
    calls = [index.ping, index.flush, lambda: alice.nearest(index, 1), lambda: index.purge(alice.id)]
    calls += [lambda: index.upsert(1, {alice.subject: alice.rows}), lambda: index.versions(1, alice.id)]
    for call in calls:
        with pytest.raises(ServiceUnavailable, match="UNAVAILABLE"):
            call()
    lite.start()
    # The second collection has an index, so it comes back released, and a search must load it.
    for each in (index, keyed):
        assert once_available(lambda each=each: alice.nearest(each, 40)) == 40
        assert set(once_available(lambda each=each: each.versions(1, alice.id))) == set(range(1, 51)) - {3}


def test_an_erasure_takes_the_rows_of_a_torn_write(lite, index):
    torn = Person(16)
    index.flush()
    index.upsert(1, {torn.subject: torn.rows})
    lite.kill()
    # As if killed in the middle of a write to the WAL, whose rows Lite will then never read.
    [wal] = lite.files_with(torn.stored)
    os.truncate(wal, wal.stat().st_size - 16)
    lite.start()
    assert lite.files_with(torn.stored)
    assert once_available(lambda: erase(index, torn)) == [0]
    assert lite.files_with(torn.stored) == []


def test_a_file_that_is_damaged_while_lite_runs_stops_no_erasure(lite):
    index, alice, bob = VectorIndex(lite.url, lite=True, prefix="harmed"), Person(17), Person(18)
    index.ensure(1, 64)
    index.upsert(1, {alice.subject: alice.rows, bob.subject: bob.rows})
    index.flush()
    [file] = lite.files_with(alice.stored)
    os.truncate(file, file.stat().st_size - 16)
    assert erase(index, alice) == [17]
    assert (lite.files_with(alice.stored), index.has(1)) == ([], False)


def test_a_write_that_fails_ends_lite_and_a_restart_has_every_row(lite, index):
    alice = Person(19, "5000")
    index.upsert(1, {alice.subject: alice.rows})
    [obstacle] = [folder / "data" for folder in lite.folder.glob("**/mnemolog_vectors_1_1/partitions/p20")]
    obstacle.touch()
    with pytest.raises(ServiceUnavailable):
        index.compact_subjects([alice.id])
    assert lite.process.wait(30) == 1
    obstacle.unlink()
    lite.start()
    assert len(once_available(lambda: index.versions(1, alice.id))) == 19


def test_a_collection_with_a_partition_for_each_subject_is_replaced(lite):
    alice, name = Person(9), "earlier_vectors_1_1"
    with closing(MilvusClient(lite.url, dedicated=True)) as client:
        client.create_collection(name, 64)
        client.create_partition(name, f"s{alice.id}")
        client.insert(name, [{"id": 1, "vector": alice.vectors[0]}], partition_name=f"s{alice.id}")
    stored, index = [alice.vectors[0][:3].tobytes()], VectorIndex(lite.url, lite=True, prefix="earlier")
    with pytest.raises(SetupRequired, match=r"milvus\.lite = true"):
        VectorIndex(lite.url, lite=False, prefix="earlier").has(1)
    assert lite.files_with(stored)
    assert not index.has(1)
    assert lite.files_with(stored) == []


def test_lites_own_server_cannot_compact_so_an_erasure_drops_the_collection(tmp_path):
    alice = Person(8)
    with LiteServer(tmp_path, stock=True) as stock, closing(VectorIndex(stock.url, lite=True)) as index:
        index.ensure(1, 64)
        index.upsert(1, {alice.subject: alice.rows})
        assert stock.files_with(alice.stored) and erase(index, alice) == [8]
        assert (stock.files_with(alice.stored), index.has(1)) == ([], False)


def test_a_search_of_a_stalled_server_meets_its_deadline(lite, index):
    alice = Person(5)
    index.upsert(1, {alice.subject: alice.rows})
    with lite.paused(), pytest.raises(ServiceUnavailable, match="DEADLINE_EXCEEDED"):
        index.search(1, alice.subject, alice.vectors[0], 1, ANY, timeout=0.05)
    assert alice.nearest(index, 2) == 2


def test_wrong_settings_are_named(lite, index):
    index.ensure(1, 64)
    with pytest.raises(SetupRequired, match=r"milvus\.lite = true"):
        VectorIndex(lite.url, lite=False).ensure(1, 64)
    with pytest.raises(SetupRequired, match=r"milvus\.url"):
        VectorIndex("vectors.db").ensure(1, 64)


def test_the_read_path_does_not_load_pandas(lite, index):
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
