"""A time that lies ahead does not freeze a key."""

from datetime import UTC, datetime, timedelta

import pytest

from mnemolog.memory.state import State
from mnemolog.perception.stages import in_stages
from mnemolog.schemas.envelope import Entry
from mnemolog.schemas.policy import Policy
from mnemolog.schemas.sealing import Subject
from mnemolog.sinks.keyring.credentials import system_credential
from mnemolog.stream_processors.ingest.steps import to_steps
from mnemolog.stream_processors.ingest.unseal import Opened

START = datetime(2026, 3, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def value_after(*writes, backlog):
    """Each write is its value, the second at which it arrived, its sender's clock, and its `time`."""
    state, subject = State(), Subject("0" * 32, "t", "u", bytes(32))
    for value, arrived, clock, time in writes:
        event = {"id": value, "user_id": "u", "key": "door", "value": value, "time": time}
        opened = Opened(None, subject, system_credential("t"), [Entry(emitted_at=at(clock), event=event)])
        [step] = in_stages(to_steps(opened, Policy(), at(arrived + backlog), timedelta(seconds=backlog))[0])
        for change in step.decide(state).changes:
            state.evolve(change)
    return state.by_key("user", "door").value


@pytest.mark.parametrize("backlog", [0, 600])
@pytest.mark.parametrize(("clock", "time"), [(0, at(120)), (120, at(120)), (120, None)])
def test_the_later_write_wins(backlog, clock, time):
    assert value_after(("open", 0, clock, time), ("closed", 5, 5, None), backlog=backlog) == "closed"


def test_a_value_that_is_really_older_stays_late():
    assert value_after(("open", 0, 0, at(120)), ("closed", 5, 5, at(-60)), backlog=0) == "open"
