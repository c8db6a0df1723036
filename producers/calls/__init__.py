"""Every call of the clients, a group to a file. `plan.py` shows how to write one."""

from mnemolog.producers.calls.access import AccessCalls
from mnemolog.producers.calls.audit import AuditCalls
from mnemolog.producers.calls.erasures import ErasureCalls
from mnemolog.producers.calls.evaluation import EvaluationCalls
from mnemolog.producers.calls.events import EventCalls
from mnemolog.producers.calls.memories import MemoryCalls
from mnemolog.producers.calls.operations import OperationCalls
from mnemolog.producers.calls.portability import PortabilityCalls
from mnemolog.producers.calls.recall import RecallCalls
from mnemolog.producers.calls.state import StateCalls
from mnemolog.producers.calls.upkeep import UpkeepCalls


class Calls(
    EventCalls,
    RecallCalls,
    EvaluationCalls,
    MemoryCalls,
    StateCalls,
    ErasureCalls,
    PortabilityCalls,
    AuditCalls,
    AccessCalls,
    UpkeepCalls,
    OperationCalls,
):
    """What `Client` and `AsyncClient` share."""
