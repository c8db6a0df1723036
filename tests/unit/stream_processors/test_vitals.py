from mnemolog.stream_processors.processor import Processor
from mnemolog.stream_processors.vitals import GRACE_SECONDS, Vitals


class Patient(Processor):
    patience_seconds = 60
    now = 1000.0

    def handle(self, batch):
        pass


def watched():
    """The vitals, and a function that gives their fault after so many seconds."""
    processor = Patient()
    vitals = Vitals(processor, lambda: processor.now)

    def after(seconds):
        for _ in range(int(seconds)):
            vitals.fault()
            processor.now += 1
        return vitals.fault()

    return vitals, after


def test_a_failure_counts_once_it_has_lasted_although_other_calls_succeed():
    vitals, after = watched()
    after(100)
    with vitals.calling() as call:
        call.failure = "Milvus is unavailable."
        assert after(GRACE_SECONDS - 2) is None
        with vitals.calling():
            pass
        assert after(2) == "keeps failing: Milvus is unavailable"
    assert after(0) is None


def test_an_old_record_counts_only_if_the_worker_stays_behind():
    vitals, after = watched()
    with vitals.calling(since=100):
        assert after(1) is None
        assert after(GRACE_SECONDS) == "is 911 s behind"
    assert after(0) is None


def test_a_call_that_hangs_counts():
    vitals, after = watched()
    with vitals.calling():
        assert after(60) is None
        assert after(GRACE_SECONDS) == "is 70 s behind"
