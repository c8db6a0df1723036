import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from mnemolog.schemas.policy import Policy
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.postgres.upkeep import Ending
from mnemolog.stream_processors.upkeep.expiry import sweep
from mnemolog.stream_processors.upkeep.run import UpkeepRun

NOW = datetime(2026, 3, 1, tzinfo=UTC)
ENDING = [Ending("a" * 32, True, NOW), Ending("b" * 32, False, NOW + timedelta(days=700))]


@pytest.mark.parametrize(
    ("takes_effect", "wait"), [(True, timedelta(days=700)), (False, timedelta(seconds=10))]
)
def test_what_ingest_finds_not_yet_due_is_swept_again_soon(takes_effect, wait):
    class Run(UpkeepRun):
        def send(self, step, command, count=None):
            self.touched.update(command.memory_ids if takes_effect else ())
            yield

    policies = SimpleNamespace(get=lambda _: Policy(), now=lambda _: NOW)
    run = Run(
        SimpleNamespace(policies=policies, database=None), Subject("0" * 32, "t", "ann", os.urandom(32))
    )
    run.memories = SimpleNamespace(ending=lambda *_: ENDING, by_ids=lambda _: [], writes_to=lambda _: {})
    steps = sweep(run, 2)
    with pytest.raises(StopIteration) as end:
        while True:
            next(steps)
    assert end.value.value == NOW + wait
