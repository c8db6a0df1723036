import pytest

from mnemolog.stream_processors.machine_load import CpuTimes, Crowding


@pytest.mark.parametrize(
    ("cores", "busy", "crowded"),
    [(2, 1.3, True), (2, 0.6, False), (64, 40, False), (64, 63.5, True), (1, 0.3, False), (1, 0.9, True)],
)
def test_a_machine_is_crowded_when_others_leave_less_than_a_core(cores, busy, crowded):
    readings = iter([CpuTimes(10, 500), CpuTimes(12, 500 + 2 * busy)])
    assert Crowding(cores, readings.__next__).is_crowded() == crowded


def test_a_look_that_comes_too_soon_to_tell_repeats_the_last():
    readings = iter([CpuTimes(0, 0), CpuTimes(1, 2), CpuTimes(1.01, 2), CpuTimes(1.5, 2)])
    crowding = Crowding(2, readings.__next__)
    assert [crowding.is_crowded() for _ in range(3)] == [True, True, False]
