import pytest

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.milvus.compactions import Compactions

HOUR = 3600


def test_a_delete_or_a_start_is_followed_by_a_compaction_at_the_next_two_midnights():
    hour, done = 5, []
    compactions = Compactions(lambda: hour * HOUR)
    for hour in range(5, 10 * 24):
        if hour in (100, 101, 102):
            compactions.note_delete()
        compactions.run_if_due(lambda at=hour: done.append(at))
    assert done == [24, 48, 120, 144]


def test_a_failed_compaction_stays_due():
    def away():
        raise ServiceUnavailable("away")

    hour, done = 23, []
    compactions = Compactions(lambda: hour * HOUR)
    hour = 24
    with pytest.raises(ServiceUnavailable):
        compactions.run_if_due(away)
    compactions.run_if_due(lambda: done.append(hour))
    assert done == [24]
