"""Every call of the clients, a group to a file. `plan.py` shows how to write one."""

from mnemolog.producers.calls.erasures import ErasureCalls
from mnemolog.producers.calls.events import EventCalls
from mnemolog.producers.calls.memories import MemoryCalls
from mnemolog.producers.calls.operations import OperationCalls
from mnemolog.producers.calls.recall import RecallCalls
from mnemolog.producers.calls.state import StateCalls


class Calls(
    EventCalls,
    RecallCalls,
    MemoryCalls,
    StateCalls,
    ErasureCalls,
    OperationCalls,
):
    """What `Client` and `AsyncClient` share."""
