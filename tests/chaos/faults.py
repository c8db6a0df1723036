"""The faults. Each returns once its cause has ended; healing is left to the stack."""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg

from mnemolog import MnemologError, ServiceUnavailable
from mnemolog.infra.connector import slot_name
from mnemolog.schemas.envelope import EVENTS_TYPE
from mnemolog.schemas.topics import cloud_event
from mnemolog.sinks.postgres.subjects import rewind_cursors, touch_subjects
from tests.chaos.cutting import CuttingRelay
from tests.chaos.ending import lasting, patient_cache
from tests.integration.auditing import superuser
from tests.integration.harness import eventually

PAST_SESSION_TIMEOUT = 13
PARTS = ("kafka", "connect", "postgres", "valkey", "milvus", "ingest", "embed", "sinks", "service")
QUICK = (
    *(f"kill {part}" for part in PARTS),
    *(
        "kill after commit",
        "kill a service process",
        "rebalance",
        "cut after commit",
        "poison",
        "largest event",
    ),
    *("lose valkey", "damage valkey", "damage a row"),
)
SLOW = ("pause ingest", "pause sinks", "stall", "keyring away", "erase without connect")
# Each of these has all of Milvus or of the log written again, or restarts every server.
HEAVY = ("lose milvus", "damage milvus", "lose slot", "full disk", "lose kafka", "restore")
_VALKEY_DAMAGES = (
    "redis.call('SET', KEYS[1], 'x')",
    "redis.call('HSET', KEYS[1], 'seq', 'x')",
    "for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do"
    " if field ~= 'seq' then redis.call('HSET', KEYS[1], field, 'x') end end",
)


def plan(count, kinds, chance):
    """Every kind comes once. After that a heavy one never comes again, and a slow one seldom."""
    first = chance.sample(kinds, len(kinds))[:count]
    again = [kind for kind in kinds if kind not in HEAVY] or kinds
    planned = first + chance.choices(
        again, [4 if kind in QUICK else 1 for kind in again], k=count - len(first)
    )
    chance.shuffle(planned)
    if "lose kafka" in planned and "restore" in planned:  # while the old offsets are still past the new ends
        planned.remove("restore")
        planned.insert(planned.index("lose kafka") + 1, "restore")
    return planned


class Faults:
    """Runs a second ingest worker beside the stack's, and restarts it as a supervisor would."""

    def __init__(self, stack, disk, wiring, workload, chance, patience, turned_off=None):
        self._stack, self._disk, self._wiring, self._workload = stack, disk, wiring, workload
        self._chance, self._patience, self._turned_off, self._worker = chance, patience, turned_off, None
        self._url = stack.settings.postgres.url.get_secret_value()
        self._relay = CuttingRelay(urlsplit(self._url).port)
        self.seen = []  # anomalies that show only while a fault lasts

    def cause(self, name):
        # A part may have ended by itself, as Kafka and Milvus Lite do on a full disk.
        eventually(
            lambda: all(p.ready or p.phase == "stopped" for p in self._stack.state.parts.values()), 180
        )
        if self._worker.poll() is not None:
            self._start_worker()
        if (part := name.removeprefix("kill ")) in PARTS:
            self._stack.kill(part)
        else:
            getattr(self, "_" + name.replace(" ", "_"))()

    def __enter__(self):
        self._start_worker()
        return self

    def __exit__(self, *_):
        self._stop_worker()
        self._relay.close()

    def _start_worker(self):
        ready = self._stack.home / "run" / "chaos.ready"
        ready.unlink(missing_ok=True)
        relayed = self._url.replace(f":{urlsplit(self._url).port}/", f":{self._relay.port}/")
        command = [sys.executable, "-m", "tests.chaos.worker", ready, *filter(None, [self._turned_off])]
        with (self._stack.home / "logs" / "chaos.log").open("a") as log:
            env = self._stack.env | {"MNEMOLOG_POSTGRES_URL": relayed}
            self._worker = subprocess.Popen(command, env=env, stderr=log)
        try:
            eventually(ready.exists, 120)
        except BaseException:
            self._worker.kill()
            raise

    def _stop_worker(self):
        self._worker.terminate()
        self._worker.wait(60)

    def _kill_after_commit(self):
        self._worker.send_signal(signal.SIGUSR1)
        assert self._worker.wait(120) == -signal.SIGKILL
        self._start_worker()

    def _kill_a_service_process(self):
        def serving():
            return psutil.Process(self._stack.pid("service")).children()

        before = eventually(serving)
        self._chance.choice(before).kill()
        eventually(lambda: set(serving()) - set(before), 60)

    def _largest_event(self):
        self._workload.send_largest()

    def _pause_ingest(self):
        self._pause(self._worker.send_signal)

    def _pause_sinks(self):
        self._pause(self._stack.state.parts["sinks"].process.send)

    def _pause(self, send):
        send(signal.SIGSTOP)
        try:
            time.sleep(PAST_SESSION_TIMEOUT)
        finally:
            send(signal.SIGCONT)

    def _stall(self):
        self._worker.send_signal(signal.SIGUSR2)
        time.sleep(8)

    def _rebalance(self):
        self._stop_worker()
        self._start_worker()

    def _cut_after_commit(self):
        assert self._relay.cut_next_commit(120), "the worker committed nothing"

    def _keyring_away(self):
        """Longer than a call waits for its lock, and than a process trusts its cached keys."""
        with closing(sqlite3.connect(self._stack.settings.keyring_path, timeout=60)) as keyring:
            keyring.execute("BEGIN EXCLUSIVE")
            time.sleep(7)

    def _lose_slot(self):
        slot = [slot_name(self._stack.settings.kafka.prefix)]

        def dropped():
            with suppress(psycopg.OperationalError, psycopg.errors.UndefinedObject):
                with psycopg.connect(self._url, autocommit=True) as database:
                    holder = "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots"
                    database.execute(f"{holder} WHERE slot_name = %s", slot)
                    database.execute("SELECT pg_drop_replication_slot(%s)", slot)
                return True

        eventually(dropped, 120)

    def _poison(self):
        kafka = self._wiring.stores.kafka
        topics = kafka.topics
        values = [None, b"", b"[" * 100_000, b'{"version": 2}', self._chance.randbytes(900_000)]
        for topic in (topics.events, topics.deletes, topics.delete_receipts, topics.changes):
            for value in values:
                kafka.send(topic, cloud_event(EVENTS_TYPE, self._chance.randbytes(16).hex(), value))

    def _expect(self, anomaly, place, holds):
        def fails():
            with suppress(ServiceUnavailable, httpx.HTTPError):
                return not holds()
            return True

        if lasting(fails, self._patience):
            self.seen.append((anomaly, place))

    def _lose_valkey(self):
        with patient_cache(self._wiring) as cache:
            cache.client.flushall()

    def _damage_valkey(self):
        with patient_cache(self._wiring) as cache:
            keys = sorted(cache.client.scan_iter(cache.key("*"), count=5_000))
            for key in self._chance.sample(keys, min(len(keys), 20)):
                damage = self._chance.choice(_VALKEY_DAMAGES)
                cache.client.eval(f"if redis.call('TYPE', KEYS[1]).ok == 'hash' then {damage} end", 1, key)

    def _lose_milvus(self):
        self._harm_milvus(shutil.rmtree)

    def _damage_milvus(self):
        def cut_short(folder):
            files = sorted(folder.rglob("data_*.parquet"))
            for file in self._chance.sample(files, min(len(files), 3)):
                file.write_bytes(file.read_bytes()[:100])

        self._harm_milvus(cut_short)

    def _harm_milvus(self, harm):
        folder, process = self._stack.home / "milvus/data", self._stack.state.parts["milvus"].process
        eventually(lambda: any(folder.rglob("data_*.parquet")), 120)
        process.send(signal.SIGSTOP)
        try:
            eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
            harm(folder)
        finally:
            self._stack.kill("milvus")

    def _damage_a_row(self):
        """The status must name it until an operator's replay."""
        client, subject = self._workload.client, self._workload.new_user("fragile")
        space = self._workload.insist(self._wiring.spaces.active)
        with superuser(self._stack) as postgres, postgres.transaction():
            touch_subjects(postgres, [subject.id])
            postgres.execute("UPDATE memories SET sealed = 'x' WHERE subject = %s", [subject.id])
            rewind_cursors(postgres, [space.milvus_follower], [subject.id])

        def is_named():
            with suppress(MnemologError):
                client.memories(user_id=subject.user_id)
            return not client.status().parts["memories"].healthy

        self._expect("health lied", "damaged row", is_named)
        self._expect("not healed", "damaged row", lambda: client.replay(user_id=subject.user_id).ok)

    def _erase_without_connect(self):
        subject = self._workload.doomed_user()
        with self._stack.stopped("connect"):
            id = self._workload.erase(subject)
            self._expect(
                "unpurged", "without connect", lambda: self._workload.client.erasure(id).status == "purged"
            )

    def _full_disk(self):
        with self._disk.full():
            time.sleep(8)
            self._expect(
                "health lied",
                "full disk",
                lambda: (self._stack.status().get("cause") or "").startswith("disk"),
            )
            doctor = self._stack.cli("doctor", "--json", check=False)
            if doctor.returncode != 1 or json.loads(doctor.stdout)["findings"][0]["part"] != "disk":
                self.seen.append(("health lied", "doctor on a full disk"))
        servers = ("postgres", "kafka", "connector", "milvus")
        self._expect(
            "not healed",
            "full disk",
            lambda: all(self._workload.client.status().parts[name].healthy for name in servers),
        )

    @contextmanager
    def _without_worker(self):
        self._stop_worker()
        yield
        self._start_worker()

    def _lose_kafka(self):
        """Once every event is decided, so that none may be lost: Postgres has them all."""

        def is_decided():
            with suppress(ServiceUnavailable):
                return self._wiring.stores.undecided() == 0

        with self._workload.producer_held(), self._without_worker():
            self._stack.stop("service", "embed", "sinks")
            eventually(is_decided, 600)
            self._stack.stop()
            shutil.rmtree(self._stack.home / "kafka/data")
            if "Kafka's data was lost" not in self._stack.cli("up", "--detach", timeout=600).stderr:
                self.seen.append(("health lied", "lost kafka"))

    def _restore(self):
        """After the backup come an erasure, writes that are published, and writes that only Kafka has."""
        folder, subject = self._stack.home.with_name("backup"), self._workload.doomed_user()
        self._stack.cli("backup", folder, timeout=600)
        id = self._workload.erase(subject)
        self._expect(
            "unpurged", "before a restore", lambda: self._workload.client.erasure(id).status == "purged"
        )
        self._stack.stop("connect")
        for _ in range(10):
            self._workload.new_user("late")
        with self._without_worker():
            self._stack.cli("restore", folder, "--replace", timeout=1800)
        shutil.rmtree(folder)
