"""What a scrape of the service gives: the counts of all its processes, and gauges from the stores."""

import asyncio
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
from prometheus_client import Gauge, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.service.health import Health
from mnemolog.sinks import metrics
from mnemolog.sinks.consumer_groups import read_standings
from mnemolog.sinks.postgres.reviews import count_held
from mnemolog.sinks.postgres.statistics import read_statistics
from mnemolog.sinks.stores import Stores

_REUSE_SECONDS = 2.0


class Gauges(Collector):
    """While a store is unavailable its gauges keep their last values, and `part_up` says so."""

    def __init__(self, stores: Stores, health: Health, counts_folder: Path) -> None:
        self._counts_folder = counts_folder
        self._stores = stores
        self._health = health
        self._lock = threading.Lock()
        self._until = 0.0

    def collect(self) -> Iterator[Metric]:
        """Blocks, so it is never called on the event loop."""
        with self._lock:
            if time.monotonic() > self._until:
                self._refresh()
                self._until = time.monotonic() + _REUSE_SECONDS
        files = [
            str(file) for kind in ("counter", "histogram") for file in self._counts_folder.glob(f"{kind}_*")
        ]
        yield from MultiProcessCollector.merge(files)  # type: ignore[no-untyped-call]
        yield from _of_each_process()
        yield from metrics.DEPLOYMENT.collect()

    def _refresh(self) -> None:
        status = asyncio.run(self._health.status())
        _set(metrics.part_up, {name: part.healthy for name, part in status.parts.items()})
        _set(metrics.pending, status.pending.model_dump(exclude_none=True))
        readers = {"postgres": self._postgres, "kafka": self._kafka, "keyring": self._erasures}
        for part, read in readers.items():
            if status.parts[part].healthy:
                with suppress(ServiceUnavailable, SetupRequired):
                    read()

    def _postgres(self) -> None:
        with self._stores.database.connection() as connection:
            found = read_statistics(connection)
            held, waited = count_held(connection)
        metrics.held.set(held)
        metrics.oldest_held.set(waited)
        _set(metrics.table_bytes, found.table_bytes)
        _set(metrics.table_rows, found.table_rows)
        metrics.slot_bytes.set(found.slot_bytes)
        metrics.dead_letters.set(found.dead_letters)

    def _kafka(self) -> None:
        standings = read_standings(self._stores.kafka)
        _set(metrics.lag, {name: standing.lag for name, standing in standings.items()})
        _set(metrics.workers, {name: standing.workers for name, standing in standings.items()})

    def _erasures(self) -> None:
        ledger = self._stores.keyring.ledger
        metrics.open_erasures.set(len(ledger.open_ids()))
        metrics.oldest_erasure.set(ledger.oldest_open_seconds())


def _of_each_process() -> Iterable[Metric]:
    """Prometheus's usual figures of a process, such as its memory, with its pid as a label."""
    families: dict[str, Metric] = {}
    first = psutil.Process(os.getppid())
    for pid in (process.pid for process in (first, *first.children())):
        for found in ProcessCollector(pid=partial(int, pid), registry=None).collect():
            family = families.setdefault(found.name, Metric(found.name, found.documentation, found.type))
            for sample in found.samples:
                family.add_sample(sample.name, {"pid": str(pid)}, sample.value)
    return families.values()


def _set(gauge: Gauge, values: Mapping[str, float]) -> None:
    for label, value in values.items():
        gauge.labels(label).set(value)
