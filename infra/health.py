"""What `GET /v1/status` looks at. `doctor` shares the checks that are about the answers, not a server."""

from collections.abc import Callable
from functools import partial

from mnemolog.compliance.erasure.request import erasures_health
from mnemolog.infra.connector import connector_health
from mnemolog.infra.disk import disk_health
from mnemolog.infra.wiring import Wiring
from mnemolog.infra.workers import PROCESSORS, WITH_CHAT_MODEL
from mnemolog.schemas.status import Part
from mnemolog.sinks.cache.turns import TurnCache
from mnemolog.sinks.consumer_groups import count_workers
from mnemolog.sinks.postgres import faults
from mnemolog.sinks.postgres.log import read_offsets
from mnemolog.sinks.stores import Stores


def health_checks(wiring: Wiring, cache: TurnCache) -> dict[str, Callable[[], Part | None]]:
    """Each comes before those that its failure would fail too."""
    settings, stores = wiring.settings, wiring.stores
    return {
        "disk": partial(disk_health, settings.home),
        "postgres": partial(_postgres, stores),
        "kafka": partial(_kafka, stores),
        "keyring": partial(_keyring, stores),
        "connector": partial(connector_health, settings),
        "milvus": wiring.vector_index.ping,
        "valkey": cache.ping,
        "workers": lambda: _part(*worker_faults(wiring)),
        "embedder": partial(_embedder, wiring),
        "memories": partial(_memories, stores),
        "vectors": lambda: _part(vectors_fault(wiring)),
        "erasures": partial(erasures_health, stores.keyring, wiring.terms),
    }


def worker_faults(wiring: Wiring) -> list[str]:
    """In the order in which a write passes the processors."""
    workers = count_workers(wiring.stores.kafka)
    with wiring.database.connection() as connection:
        reported = faults.read_reported(connection)
    found = []
    for name in PROCESSORS:
        if name in reported:
            found.append(f"{name} {reported[name]}.")
        elif not workers.get(name) and (wiring.settings.chat.url or name not in WITH_CHAT_MODEL):
            found.append(f"No worker runs {name}. Start one: `mnemolog worker {name}`.")
    return found


def vectors_fault(wiring: Wiring) -> str | None:
    if (space := wiring.spaces.active()) is None:
        return None
    # Milvus first: the sink notes a refill before it makes the collection again.
    missing = not wiring.vector_index.has(space.id)
    with wiring.database.connection() as connection:
        if missing and faults.any_written(connection, space):
            return "Milvus has lost its rows. The Milvus sink writes them again."
        count = faults.count_refilling(connection)
    return f"Milvus is being filled again, and recall finds less for {count:,} user(s)." if count else None


def _part(*found: str | None) -> Part:
    detail = " ".join(filter(None, found))
    return Part(healthy=not detail, detail=detail or None)


def _postgres(stores: Stores) -> None:
    with stores.database.connection() as connection:
        read_offsets(connection)


def _kafka(stores: Stores) -> None:
    stores.kafka.offsets(stores.kafka.topics.deletes)


def _keyring(stores: Stores) -> None:
    stores.keyring.store.get("root")
    stores.check_keyring()


def _memories(stores: Stores) -> Part:
    """Any tenant may read the status, so it has only the count."""
    with stores.database.connection() as connection:
        count = len(faults.read_damaged(connection))
    advice = "`mnemolog doctor` names them, and `mnemolog replay` mends them."
    return _part(f"{count:,} user(s) are set aside for a damaged row. {advice}" if count else None)


def _embedder(wiring: Wiring) -> Part:
    space, configured = wiring.spaces.active(), wiring.settings.embedder
    if space is None:
        return Part(healthy=False, detail="no embed worker has started yet")
    differs = "model" in configured.model_fields_set and configured.model != space.model
    return Part(healthy=True, detail=space.mismatch(configured.model) if differs else space.model)
