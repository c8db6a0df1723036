"""Every call of the clients, a group to a file. `plan.py` shows how to write one."""

from mnemolog.producers.http.calls.access import AccessCalls
from mnemolog.producers.http.calls.audit import AuditCalls
from mnemolog.producers.http.calls.erasures import ErasureCalls
from mnemolog.producers.http.calls.events import EventCalls
from mnemolog.producers.http.calls.exports import ExportCalls
from mnemolog.producers.http.calls.memories import MemoryCalls
from mnemolog.producers.http.calls.operations import OperationCalls
from mnemolog.producers.http.calls.recall import RecallCalls
from mnemolog.producers.http.calls.state import StateCalls


class Calls(
    EventCalls,
    RecallCalls,
    MemoryCalls,
    StateCalls,
    ErasureCalls,
    ExportCalls,
    AuditCalls,
    AccessCalls,
    OperationCalls,
):
    """What `Client` and `AsyncClient` share."""
