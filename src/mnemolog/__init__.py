"""mnemolog: a memory service for AI agents."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mnemolog.producers.frameworks.google_adk import AdkMemoryService as AdkMemoryService
    from mnemolog.producers.frameworks.langgraph_store import LangGraphStore as LangGraphStore
    from mnemolog.producers.frameworks.mem0 import AsyncMem0Memory, Mem0Memory
    from mnemolog.producers.frameworks.openai_agents import AgentsSession as AgentsSession
    from mnemolog.producers.frameworks.tools import AsyncMemoryTools, MemoryTools
    from mnemolog.producers.http.client import AsyncClient, Client
    from mnemolog.producers.importers.files import read_events
    from mnemolog.producers.importers.importer import ImportReport, import_file
    from mnemolog.producers.importers.rows import BadRow
    from mnemolog.producers.kafka.bridge import Bridge
    from mnemolog.producers.kafka.delivery import Delivery, NotDelivered, Undelivered
    from mnemolog.producers.kafka.producer import Producer
    from mnemolog.producers.kafka.sink import Sink
    from mnemolog.schemas.certificate import Certificate, InvalidCertificate, verify_certificate
    from mnemolog.schemas.erasure import Erasure
    from mnemolog.schemas.errors import (
        BufferFull,
        HeldForReview,
        InvalidRequest,
        MnemologError,
        NotAuthenticated,
        NotFound,
        NotPermitted,
        RateLimited,
        RequestTooLarge,
        ServiceUnavailable,
        SetupRequired,
        VersionConflict,
    )
    from mnemolog.schemas.event import Event
    from mnemolog.schemas.memory import Memory, MemoryPage, Version
    from mnemolog.schemas.outcome import Outcome
    from mnemolog.schemas.outside import Order
    from mnemolog.schemas.recall import Recalled

__all__ = [
    "AsyncClient",
    "AsyncMem0Memory",
    "AsyncMemoryTools",
    "BadRow",
    "Bridge",
    "BufferFull",
    "Certificate",
    "Client",
    "Delivery",
    "Erasure",
    "Event",
    "HeldForReview",
    "ImportReport",
    "InvalidCertificate",
    "InvalidRequest",
    "Mem0Memory",
    "Memory",
    "MemoryPage",
    "MemoryTools",
    "MnemologError",
    "NotAuthenticated",
    "NotDelivered",
    "NotFound",
    "NotPermitted",
    "Order",
    "Outcome",
    "Producer",
    "RateLimited",
    "Recalled",
    "RequestTooLarge",
    "ServiceUnavailable",
    "SetupRequired",
    "Sink",
    "Undelivered",
    "Version",
    "VersionConflict",
    "import_file",
    "read_events",
    "verify_certificate",
]

# A name is loaded at its first use, so a command or a worker does not pay for the clients.
_MODULES = {
    "producers.kafka.bridge": ("Bridge",),
    "producers.http.client": ("AsyncClient", "Client"),
    "producers.kafka.delivery": ("Delivery", "NotDelivered", "Undelivered"),
    "producers.importers.importer": ("ImportReport", "import_file"),
    "producers.importers.files": ("read_events",),
    "producers.importers.rows": ("BadRow",),
    "producers.frameworks.google_adk": ("AdkMemoryService",),
    "producers.frameworks.langgraph_store": ("LangGraphStore",),
    "producers.frameworks.mem0": ("AsyncMem0Memory", "Mem0Memory"),
    "producers.frameworks.openai_agents": ("AgentsSession",),
    "producers.frameworks.tools": ("AsyncMemoryTools", "MemoryTools"),
    "producers.kafka.producer": ("Producer",),
    "producers.kafka.sink": ("Sink",),
    "schemas.certificate": ("Certificate", "InvalidCertificate", "verify_certificate"),
    "schemas.erasure": ("Erasure",),
    "schemas.event": ("Event",),
    "schemas.memory": ("Memory", "MemoryPage", "Version"),
    "schemas.outcome": ("Outcome",),
    "schemas.outside": ("Order",),
    "schemas.recall": ("Recalled",),
}
# The extra that a name needs, and the package in it. These stay out of `__all__`, so that `*` needs none.
_EXTRAS = {
    "AdkMemoryService": ("adk", "google.adk"),
    "AgentsSession": ("openai-agents", "agents"),
    "LangGraphStore": ("langgraph", "langgraph"),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _EXTRAS:
            extra, package = _EXTRAS[name]
            # To look for a package inside one that is missing is an error.
            if not (find_spec(package.partition(".")[0]) and find_spec(package)):
                raise ImportError(f'{name} needs an extra: install "mnemolog[{extra}]"')
        elif name not in __all__:
            raise AttributeError(f"module 'mnemolog' has no attribute {name!r}")
        module = next((module for module, names in _MODULES.items() if name in names), "schemas.errors")
        found = globals()[name] = getattr(import_module(f"mnemolog.{module}"), name)
        return found

    def __dir__():
        return sorted({*globals(), *__all__})
