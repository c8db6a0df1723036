import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mnemolog.recall.search import query_batches
from mnemolog.recall.search.query_batches import MOST_AT_ONCE, Batches


@pytest.fixture
def held():
    """Batches whose first call has begun, and lasts until it is released."""
    calls, begun, release = [], threading.Event(), threading.Event()

    def work(items):
        calls.append(items)
        if "first" in items:
            begun.set()
            release.wait(60)
        if "bad" in items:
            raise ValueError
        return [item * 2 for item in items]

    with ThreadPoolExecutor(8) as pool:
        batches = Batches(work, pool)
        batches.submit("first")
        assert begun.wait(60)
        yield batches, calls, release
        release.set()


def test_what_comes_during_a_call_goes_into_the_next_less_what_was_given_up(held, monkeypatch):
    monkeypatch.setattr(query_batches, "PATIENCE_SECONDS", 60)
    batches, calls, release = held
    futures = [batches.submit(number) for number in range(MOST_AT_ONCE + 3)]
    futures.pop().cancel()
    release.set()
    assert [future.result(60) for future in futures] == [2 * number for number in range(MOST_AT_ONCE + 2)]
    assert list(map(len, calls)) == [1, MOST_AT_ONCE, 2]


def test_a_call_that_hangs_or_fails_stops_no_later_one(held):
    batches, _, _ = held
    assert isinstance(batches.submit("bad").exception(60), ValueError)
    assert batches.submit(4).result(60) == 8
