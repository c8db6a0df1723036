import pytest

from tests.chaos.checker import check
from tests.chaos.history import Call, Ending, Stored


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
