"""What holds on any Milvus. Both layouts run on Lite; MNEMOLOG_TEST_MILVUS_URL adds a server."""

import os
import random
import uuid
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable, SetupRequired
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.milvus import VectorFilter, VectorIndex, VectorRow
from tests.milvus_lite_server import LiteServer

SERVER = os.environ.get("MNEMOLOG_TEST_MILVUS_URL")
WIDTH = 48
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
TICK = timedelta(microseconds=1)
ODD = '" or id != "%_\\ 家'
ANY = VectorFilter(audiences=None)


@pytest.fixture(scope="module")
def lite(tmp_path_factory):
    with LiteServer(tmp_path_factory.mktemp("milvus")) as server:
        yield server


@pytest.fixture(scope="module", params=["lite", "partition key on lite", *(["server"] if SERVER else [])])
def address(request):
    if request.param == "server":
        return SERVER, os.environ.get("MNEMOLOG_TEST_MILVUS_TOKEN"), False
    return request.getfixturevalue("lite").url, None, request.param == "lite"


@pytest.fixture(scope="module")
def index(address):
    index = VectorIndex(*address, prefix=f"1-test.{uuid.uuid4().hex[:8]}")
    index.ensure(1, WIDTH)
    yield index
    for space in index.spaces():
        index.drop(space)
    index.close()


def someone(digits="abcd"):
    """All share a partition, unless their first digits are given."""
    return Subject(digits + uuid.uuid4().hex[4:], "acme", "alice", os.urandom(32))


def vector(seed, width=WIDTH):
    return np.random.default_rng(seed).normal(size=width).astype(np.float32)


def row(number, **fields):
    usual = {"version": 1, "seq": number, "status": "active", "kind": "episodic", "audience": ["*"]}
    usual |= {"agent": "desk", "time": NOON, "vector": vector(number)}
    return VectorRow(number=number, **usual | fields)


def search(index, subject, query, limit=1000, where=ANY, space=1):
    index.versions(space, subject.id)  # a strong read, after which a server's search is current
    return index.search(space, subject, query, limit, where, timeout=30)


def test_one_call_deletes_each_subjects_own_rows(index):
    alice, bob, far, spared = someone(), someone(), someone("0001"), someone()
    index.upsert(1, {each: [row(1), row(2)] for each in (alice, bob, far, spared)})
    index.delete_of(1, {alice.id: [1], bob.id: [2], far.id: [1, 2], spared.id: []})
    left = [set(index.versions(1, each.id)) for each in (alice, bob, far, spared)]
    assert left == [{2}, {1}, set(), {1, 2}]


def test_a_filtered_search_finds_the_true_nearest(index):
    alice, bob = someone(), someone()
    index.upsert(1, {alice: [row(n, kind="semantic" if n % 9 == 0 else "episodic") for n in range(1, 901)]})
    index.upsert(1, {bob: [row(n, kind="semantic", vector=vector(0)) for n in range(1, 21)]})
    query = vector(0) / np.linalg.norm(vector(0))
    cosines = {n: float(query @ vector(n) / np.linalg.norm(vector(n))) for n in range(9, 901, 9)}
    best = sorted(cosines, key=cosines.get, reverse=True)[:10]
    for _ in ("unflushed", "flushed"):
        found = search(index, alice, vector(0), 10, VectorFilter(audiences=["*"], kinds=["semantic"]))
        assert found == [(n, pytest.approx(cosines[n], abs=1e-5)) for n in best]
        index.flush()


@pytest.fixture(scope="module")
def varied(index):
    subject = someone()
    rows = [
        row(1, tags=[7, "ab12"]),
        row(2, audience=["agent:desk"], status="superseded", tags=[7]),
        row(3, audience=[f"agent:{ODD}", "shared:desk", f"shared:{ODD}"], agent=ODD, tags=[b"\xab\x13"]),
        row(4, kind="working", time=NOON + TICK, expires_at=NOON + 2 * TICK),
        row(5, audience=[], time=datetime(1950, 1, 1, tzinfo=UTC), tags=[77]),
    ]
    index.upsert(1, {subject: rows})
    return subject


FILTERS = [
    ({}, {1, 2, 3, 4, 5}),
    ({"audiences": ["*"]}, {1, 4}),
    ({"audiences": ["*", "agent:desk", "shared:desk"]}, {1, 2, 3, 4}),
    ({"audiences": ["agent:des", "shared:des", "shared:%"]}, set()),
    ({"audiences": [f"agent:{ODD}"]}, {3}),
    ({"audiences": [f"shared:{ODD}"]}, {3}),
    ({"audiences": ["*", "shared:desk"], "kinds": ["working"]}, {4}),
    ({"statuses": ["superseded", "pending"]}, {2}),
    ({"agents": [ODD]}, {3}),
    ({"since": NOON, "until": NOON + TICK}, {1, 2, 3}),
    ({"until": datetime(1960, 1, 1, tzinfo=UTC)}, {5}),
    ({"alive_at": NOON + TICK}, {1, 2, 3, 4, 5}),
    ({"alive_at": NOON + 2 * TICK}, {1, 2, 3, 5}),
    ({"tags": [7]}, {1, 2}),
    ({"tags": [7, "ab12"]}, {1}),
    ({"tags": [ODD]}, set()),
    ({"any_tags": [["ab12", b"\xab\x13"]]}, {1, 3}),
    ({"numbers": [2, 5, 6]}, {2, 5}),
    *(({field: []}, set()) for field in ("audiences", "statuses", "kinds", "agents", "numbers")),
    ({"any_tags": [[]]}, set()),
]


@pytest.mark.parametrize(("fields", "expected"), FILTERS)
def test_filters(index, varied, fields, expected):
    where = VectorFilter(**{"audiences": None} | fields)
    assert {number for number, _ in search(index, varied, vector(0), where=where)} == expected


def test_a_replaced_row_no_longer_matches_its_old_fields(index):
    alice = someone()
    index.upsert(1, {alice: [row(1)]})
    index.flush()
    index.upsert(1, {alice: [row(1, version=2), row(1, version=3, seq=8, status="superseded")]})
    assert index.versions(1, alice.id) == {1: (3, 8)}
    assert search(index, alice, vector(1), where=VectorFilter(audiences=None, statuses=["active"])) == []


def test_any_mix_of_writes_leaves_the_last_state(index):
    chance, subjects = random.Random(5), [someone(), someone()]
    expected = {subject: {} for subject in subjects}
    for step in range(1, 61):
        subject, numbers = chance.choice(subjects), chance.sample(range(1, 30), 8)
        if chance.random() < 0.6:
            index.upsert(1, {subject: [row(n, version=step, seq=step) for n in numbers]})
            expected[subject] |= dict.fromkeys(numbers, (step, step))
        else:
            index.delete(1, subject.id, numbers)
            expected[subject] = {n: state for n, state in expected[subject].items() if n not in numbers}
        if chance.random() < 0.5:
            index.flush()
        assert index.versions(1, subject.id) == expected[subject]
    for subject in subjects:
        assert sorted(n for n, _ in search(index, subject, vector(0))) == sorted(expected[subject])
        assert index.count(1, subject.id, range(10, 99)) == sum(n >= 10 for n in expected[subject])
        assert index.purge(subject.id) == len(expected[subject])


@pytest.mark.parametrize("page", [20, 120, 1000])
def test_versions_are_complete_at_any_page_size(index, page):
    counts = {someone(): 120, someone(): 3, someone(): 0, someone("0000"): 7, someone("ffff"): 2}
    numbers = {subject: random.Random(1).sample(range(1, 150), count) for subject, count in counts.items()}
    index.upsert(1, {subject: [row(n, version=n % 3) for n in own] for subject, own in numbers.items()})
    assert index.versions_of(1, [subject.id for subject in counts], page) == {
        subject.id: {n: (n % 3, n) for n in own} for subject, own in numbers.items()
    }


def test_purge_covers_every_space_and_only_its_subject(index):
    alice, bob = someone(), someone()
    index.ensure(2, 20)
    for subject in (alice, bob):
        index.upsert(1, {subject: [row(1), row(2)]})
        index.upsert(2, {subject: [row(1, vector=vector(1, 20))]})
    assert (index.purge(alice.id), index.purge(alice.id)) == (3, 0)
    assert search(index, alice, vector(1)) == search(index, alice, vector(1, 20), space=2) == []
    assert search(index, bob, vector(1, 20), space=2) == [(1, pytest.approx(1, abs=1e-5))]
    index.drop(2)
    assert (index.spaces(), len(index.versions(1, bob.id))) == ([1], 2)


def test_a_subject_that_was_never_written_reads_as_empty(index):
    nobody = someone("1234")
    index.delete(1, nobody.id, [1])
    assert (search(index, nobody, vector(1)), index.versions(1, nobody.id)) == ([], {})


def test_a_missing_space_has_no_rows_and_is_neither_made_by_a_write_nor_searched_in_silence(index):
    alice = someone()
    index.delete(99, alice.id, [1])
    for call in (
        lambda: index.upsert(99, {alice: [row(1)]}),
        lambda: search(index, alice, vector(1), space=99),
    ):
        with pytest.raises(ServiceUnavailable, match="no collection"):
            call()
    assert (index.has(99), index.versions(99, alice.id), index.count(99, alice.id, [1])) == (False, {}, 0)


def test_another_prefix_is_another_index(index, address):
    alice = someone()
    index.upsert(1, {alice: [row(1)]})
    other = VectorIndex(*address, prefix="1-test")
    assert (other.spaces(), other.purge(alice.id), len(index.versions(1, alice.id))) == ([], 0, 1)


def test_bad_input_is_refused_and_nothing_is_written(index):
    alice = someone()
    with pytest.raises(SetupRequired, match="48 wide, not 20"):
        index.ensure(1, 20)
    with pytest.raises(InvalidRequest, match="48 wide, not 20"):
        index.upsert(1, {alice: [row(1, vector=vector(1, 20))]})
    for bad in (np.zeros(WIDTH), np.full(WIDTH, np.nan), vector(1, 20)):
        with pytest.raises(InvalidRequest, match="vector"):
            index.upsert(1, {alice: [row(1), row(2, vector=bad)]})
    with pytest.raises(InvalidRequest, match="subject id"):
        index.purge(ODD)
    assert index.versions(1, alice.id) == {}
