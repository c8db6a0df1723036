import random

import pytest

from tests.chaos.checker import check
from tests.chaos.history import Call, Ending, Said, Stored
from tests.chaos.needles import Needles


def call(kind, value, result="done", start=0, **fields):
    return Call(kind, "u", "k", value, result=result, start=start, end=start + 1, **fields)


A, B = call("write", "a", version=1), call("swap", "b", expected=1, version=2, start=2)
BOTH = [(1, "a"), (2, "b")]


@pytest.mark.parametrize(
    ("calls", "versions", "anomalies"),
    [
        ([A, B, call("write", "c", "unknown"), call("read", "a", version=1, start=2.5)], BOTH, set()),
        ([A, B], BOTH[:1], {"lost"}),
        ([A, B], [*BOTH, (3, "a")], {"applied twice"}),
        ([A, call("write", "b")], [(1, "a"), (3, "b")], {"gap"}),
        ([A, call("swap", "b", "failed", expected=1)], BOTH, {"never written"}),
        ([A, call("swap", "b", "unknown", expected=0)], BOTH, {"stale swap won"}),
        ([A, call("write", "b", version=7)], BOTH, {"wrong outcome"}),
        ([A, B, call("read", "a", version=1, start=4)], BOTH, {"stale read"}),
        ([A, B, call("read", "x", version=2, start=4)], BOTH, {"phantom read"}),
        ([A, call("erase", None, start=2), call("read", "a", version=1, start=2.5)], [], set()),
        ([A, call("erase", None, start=2), call("read", "a", version=1, start=4)], [], {"brought back"}),
        ([A, call("erase", None, start=2)], BOTH[:1], {"brought back"}),
    ],
)
def test_the_checker_names_each_anomaly(calls, versions, anomalies):
    ending = Ending({("u", "k"): Stored(versions)} if versions else {})
    assert {kind for kind, _ in check(calls, ending)} == anomalies


@pytest.mark.parametrize(
    ("result", "said", "anomalies"),
    [
        ("done", Said(1, 1), set()),
        ("unknown", Said(), set()),
        ("done", Said(), {"lost"}),
        ("unknown", Said(1, 0), {"finding lost"}),
        ("done", Said(1, 2), {"applied twice"}),
        ("done", Said(2, 1), {"applied twice"}),
    ],
)
def test_the_checker_counts_turns_and_findings(result, said, anomalies):
    assert {
        kind for kind, _ in check([call("say", "a", result)], Ending(said={("u", "a"): said}))
    } == anomalies


def test_a_needle_is_found_wherever_it_lies():
    chance = random.Random(1)
    secrets = [chance.randbytes(15) for _ in range(20)]
    needles = Needles({secret: number for number, secret in enumerate(secrets)})
    for number, secret in enumerate(secrets):
        assert needles.find(bytes(number) + secret) == {number}
        assert needles.find(bytes(number) + secret[:-1] + bytes([secret[-1] ^ 1]) + bytes(9)) == set()
