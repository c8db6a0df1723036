"""Looks at a deployment through its settings, with or without the service, and says what to do."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Literal

from mnemolog.compliance.recovery.positions import KAFKA_LOST, KAFKA_LOST_ADVICE, last_act
from mnemolog.infra.backups import mirrored_store, users_in_no_backup
from mnemolog.infra.connector import connector_fault
from mnemolog.infra.disk import disk_health, free_bytes
from mnemolog.infra.health import vectors_fault, worker_faults
from mnemolog.infra.settings import Settings
from mnemolog.infra.stack.home import Home
from mnemolog.infra.stack.report import report
from mnemolog.infra.topics import wanted_topics
from mnemolog.infra.wiring import Wiring, build_cache
from mnemolog.infra.workers import PROCESSORS
from mnemolog.producers.http.client import Client
from mnemolog.schemas.errors import describe_failure
from mnemolog.sinks.consumer_groups import read_standings
from mnemolog.sinks.postgres.faults import read_damaged
from mnemolog.sinks.postgres.migrations import unapplied
from mnemolog.sinks.postgres.statistics import read_statistics

_MANY_RECORDS = 1_000
_GIGABYTE = 10**9
_NAMED = 10
_REPORTS = "It answers, and reports"
_LEVELS = ("fault", "warning", "ok")
_CLOCK_SECONDS = 2.0

Level = Literal["ok", "warning", "fault"]
Findings = Iterator[tuple[Level, str]]


@dataclass(frozen=True, slots=True)
class Finding:
    part: str
    level: Level
    detail: str


def examine(settings: Settings) -> list[Finding]:
    """The faults come first, and each of them before those that it may have caused."""
    disk = _disk(settings.home)
    if disk.level == "fault":  # Every other finding would be its consequence.
        return [disk]
    found = sorted([disk, *_examine_servers(settings)], key=lambda each: _LEVELS.index(each.level))
    # The service sees the same faults. Its word matters only if it is the first.
    return found[:1] + [each for each in found[1:] if not each.detail.startswith(_REPORTS)]


def _examine_servers(settings: Settings) -> list[Finding]:
    local = report(Home(settings.home))
    if settings.postgres.url is None or (local.parts and not any(part.pid for part in local.parts.values())):
        advice = "Run `mnemolog up --detach`, or name outside servers in the settings."
        return [Finding("stack", "fault", f"Nothing is running in {settings.home}. {advice}")]
    stopped = [Finding("stack", "fault", fault) for fault in local.process_faults()]
    with ThreadPoolExecutor(len(_CHECKS)) as pool:
        return stopped + [
            one for found in pool.map(lambda part: _run(part, settings), _CHECKS) for one in found
        ]


def _run(part: str, settings: Settings) -> list[Finding]:
    found = []
    try:
        with closing(Wiring(settings)) as wiring:
            for level, detail in _CHECKS[part](wiring):
                found.append(Finding(part, level, detail))
    except Exception as error:  # noqa: BLE001
        found.append(Finding(part, "fault", describe_failure(error)))
    return found or [Finding(part, "ok", "")]


def _kafka(wiring: Wiring) -> Findings:
    kafka = wiring.stores.kafka
    kafka.offsets(kafka.topics.events)
    cluster = kafka.admin.list_topics(timeout=5)
    for wanted in wanted_topics(wiring.settings.kafka, 1):
        topic = cluster.topics.get(wanted.name)
        if topic is None:
            yield "fault", f"The topic {wanted.name} is missing. Run `mnemolog prepare`."
        elif any(len(each.isrs) < len(each.replicas) for each in topic.partitions.values()):
            yield "warning", f"A replica of {wanted.name} is out of sync. Look for a broker that is down."
        elif len(cluster.brokers) > 1 and any(len(each.replicas) == 1 for each in topic.partitions.values()):
            yield "warning", f"{wanted.name} has one replica, so one broker's loss loses it. Add replicas."


def _workers(wiring: Wiring) -> Findings:
    for fault in worker_faults(wiring):
        yield "fault", fault
    for name, standing in read_standings(wiring.stores.kafka).items():
        if name in PROCESSORS and standing.workers and standing.lag > _MANY_RECORDS:
            yield "warning", f"{name} is {standing.lag:,} records behind. If that lasts, read its log."


def _memories(wiring: Wiring) -> Findings:
    with wiring.database.connection() as connection:
        damaged = read_damaged(connection)
    for id, tenant in islice(damaged.items(), _NAMED):
        yield "fault", f"Subject {id} of {tenant} is set aside. Run `mnemolog replay --tenant {tenant}`."
    if len(damaged) > _NAMED:
        yield "fault", f"So are {len(damaged) - _NAMED:,} more."


def _vectors(wiring: Wiring) -> Findings:
    if fault := vectors_fault(wiring):
        yield "fault", fault


def _postgres(wiring: Wiring) -> Findings:
    with wiring.database.connection() as connection:
        if missing := unapplied(connection):
            yield "fault", f"The migration {missing[0]} is not applied. Run `mnemolog prepare`."
            return
        [(now, synced)] = connection.execute(
            "SELECT clock_timestamp(),"
            " 'off' NOT IN (current_setting('fsync'), current_setting('synchronous_commit'))"
        )
        apart = abs((datetime.now(UTC) - now).total_seconds())
        found = read_statistics(connection)
    if not synced:
        yield "warning", "fsync or synchronous_commit is off, so a crash can lose commits. Turn both on."
    if apart > _CLOCK_SECONDS:
        yield (
            "warning",
            f"This host's clock is {apart:.0f} s from Postgres's. Erasure compares times: run NTP.",
        )
    if found.slot_bytes > _GIGABYTE:
        yield (
            "warning",
            f"The replication slot holds {found.slot_bytes / _GIGABYTE:.1f} GB. See the connector.",
        )
    if found.dead_letters:
        yield "warning", f"Dead letters: {found.dead_letters:,}. `mnemolog dead-letters` gives the causes."


def _connector(wiring: Wiring) -> Findings:
    if fault := connector_fault(wiring.settings):
        yield "fault", f"{fault} Until changes flow, no vector is made."


def _keyring(wiring: Wiring) -> Findings:
    settings = wiring.settings
    if settings.keyring.url is None:
        if not settings.keyring_path.exists():
            yield "fault", f"{settings.keyring_path} is missing, and nothing opens without it. Restore it."
            return
        if settings.keyring_path.stat().st_mode & 0o077:
            yield "fault", f"Other users may open {settings.keyring_path}. Run chmod 600 on it."
    for deletion in wiring.keyring.ledger.open_deletions():
        if (datetime.now(UTC) - deletion.requested_at).total_seconds() > settings.erasure.overdue_seconds:
            yield "fault", f"Erasure {deletion.id} is overdue. Its `waiting_for` names the sink that is down."
    wiring.stores.check_keyring()


def _backups(wiring: Wiring) -> Findings:
    in_file = wiring.settings.keyring.url is None
    if in_file and not wiring.settings.keyring_path.exists():
        return
    if in_file and (count := users_in_no_backup(wiring.keyring)):
        yield "warning", f"{count:,} user(s) are in no backup. Run `mnemolog backup FOLDER --keyring FOLDER`."
    for mirror in mirrored_store(wiring.keyring).listed_mirrors().values():
        if not mirror.is_there:
            yield "warning", f"{mirror.folder.parent} is missing, so the backups beside it miss new erasures."
    with wiring.database.connection() as connection:
        lost_at, backed_up_at = (last_act(connection, act) for act in (KAFKA_LOST, "backup.data"))
    if lost_at and (backed_up_at is None or backed_up_at < lost_at):
        yield "warning", KAFKA_LOST_ADVICE
    elif backed_up_at and 0 < wiring.settings.kafka.retention_days <= (datetime.now(UTC) - backed_up_at).days:
        yield "warning", "The last backup is older than Kafka's retention, so a restore has a gap. Take one."


def _valkey(wiring: Wiring) -> Findings:
    build_cache(wiring).ping()
    yield from ()


def _milvus(wiring: Wiring) -> Findings:
    wiring.vector_index.ping()
    space, configured = wiring.spaces.active(), wiring.settings.embedder
    if space is None:
        yield "fault", "No embed worker has loaded its model yet. Read that worker's log."
    elif "model" in configured.model_fields_set and configured.model != space.model:
        yield "warning", space.mismatch(configured.model)


def _service(_: Wiring) -> Findings:
    with Client(timeout=8, retries=0) as client:
        cause = client.status().cause
    if cause:
        yield "fault", f"{_REPORTS} {cause}"


def _disk(home: Path) -> Finding:
    if not disk_health(home).healthy:
        return Finding("disk", "fault", f"The disk under {home} is full. Free some space, and ask again.")
    if (free := free_bytes(home)) >= 2 * _GIGABYTE:
        return Finding("disk", "ok", "")
    advice = "A full disk stops the servers."
    return Finding("disk", "warning", f"Only {free / _GIGABYTE:.1f} GB are free under {home}. {advice}")


_CHECKS: dict[str, Callable[[Wiring], Findings]] = {
    check.__name__.removeprefix("_"): check
    for checks in (
        (_postgres, _kafka, _keyring, _connector, _milvus, _valkey),
        (_workers, _memories, _vectors, _backups, _service),
    )
    for check in checks
}
