"""The faults. Each returns once its cause has ended; healing is left to the stack."""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from urllib.parse import urlsplit

import psycopg

from mnemolog.infra.connector import slot_name
from mnemolog.schemas.envelope import EVENTS_TYPE
from mnemolog.schemas.topics import cloud_event
from tests.chaos.cutting import CuttingRelay
from tests.integration.harness import eventually

PAST_SESSION_TIMEOUT = 13
PARTS = ("kafka", "connect", "postgres", "valkey", "milvus", "ingest", "embed", "sinks", "service")


class Faults:
    """Runs a second ingest worker beside the stack's, and restarts it as a supervisor would."""

    def __init__(self, stack, kafka, workload, chance, turned_off=None):
        self._stack, self._kafka, self._workload, self._chance = stack, kafka, workload, chance
        self._turned_off, self._worker = turned_off, None
        self._url = stack.settings.postgres.url.get_secret_value()
        self._relay = CuttingRelay(urlsplit(self._url).port)
        self.by_name = {f"kill {part}": partial(stack.kill, part) for part in PARTS} | {
            "kill after commit": self._kill_after_commit,
            "pause ingest": lambda: self._pause(self._worker.send_signal),
            "pause sinks": lambda: self._pause(stack.state.parts["sinks"].process.send),
            "stall": self._stall,
            "rebalance": self._rebalance,
            "cut after commit": self._cut_after_commit,
            "keyring away": self._keyring_away,
            "lose slot": self._lose_slot,
            "poison": self._poison,
            "largest event": workload.send_largest,
        }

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
        topics = self._kafka.topics
        values = [None, b"", b"[" * 100_000, b'{"version": 2}', self._chance.randbytes(900_000)]
        for topic in (topics.events, topics.deletes, topics.delete_receipts, topics.changes):
            for value in values:
                self._kafka.send(topic, cloud_event(EVENTS_TYPE, self._chance.randbytes(16).hex(), value))
