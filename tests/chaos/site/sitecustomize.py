"""Takes one mend out of each process of the stack that starts while the home's file `run/without` names it.

Python imports this file by itself, since the chaos stack has its folder on PYTHONPATH.
"""

import os
import sys
import threading
import time
from importlib.machinery import PathFinder
from pathlib import Path


def nothing(*_, **__):
    return None


def trust_own_cache(module):
    """As if no other process could write: it asks Postgres how far a user is only every few seconds."""
    ask, known = module.Recall._unfenced, {}

    def now_and_then(recall, tenant, request):
        place = tenant, *request.users, time.monotonic() // 5
        return known.get(place) or known.setdefault(place, ask(recall, tenant, request))

    module.Recall._unfenced = now_and_then


def send_findings_later(module):
    send = module.Stores.send
    module.Stores.send = lambda *given: threading.Timer(3, send, given).start() or []


def keep_old_offsets(module):
    module.drop_stale_offsets = module.lost_records = lambda _: []


def replacing(name, value=nothing):
    owner, _, attribute = name.rpartition(".")
    return lambda module: setattr(getattr(module, owner) if owner else module, attribute, value)


# For each mend, what is done to which modules.
PATCHES = {
    "milvus-refill": {
        "stream_processors.milvus_sink": replacing("MilvusSink._start_again"),
        "stream_processors.audit": replacing("AuditProcessor._reconcile"),
    },
    "milvus-bytes": {"sinks.milvus.index": replacing("VectorIndex.compact_subjects")},
    "valkey-refill": {"sinks.cache.turns": replacing("TurnCache.is_filled", lambda _: True)},
    "delete-topic": {"stream_processors.erasure_sink": replacing("ErasureSink.arrive")},
    "disk-check": {"infra.disk": replacing("_FULL_BYTES", 0)},
    "shared-head": {"recall.engine": trust_own_cache},
    "findings-first": {"sinks.stores": send_findings_later},
    "ledger": {"compliance.erasure.reapply": replacing("reapply_ledger")},
    "new-offsets": {"compliance.recovery.positions": keep_old_offsets},
}


class Patcher:
    def __init__(self, patches):
        self._patches = {f"mnemolog.{name}": patch for name, patch in patches.items()}

    def find_spec(self, name, path, _=None):
        if name not in self._patches:
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), self._patches[name](module))
        return spec


if (switch := Path(os.environ["MNEMOLOG_HOME"], "run", "without")).exists():
    sys.meta_path.insert(0, Patcher(PATCHES[switch.read_text()]))
