"""The clients. They write unique values, compare and swap, read and erase, and record every call."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from mnemolog import Client, Producer, RateLimited, ServiceUnavailable
from mnemolog.schemas.fields import MAX_EVENT_BYTES, MAX_TEXT_CHARS
from tests.chaos.history import Call

USERS, KEYS, CONTESTED = 40, 25, 4
OUTAGES = (ServiceUnavailable, RateLimited)


class Workload:
    def __init__(self, stack, tenant, keyring, seed):
        self.client = Client(stack.url, stack.key(tenant, "client", "admin"), timeout=10, retries=1)
        self._producer = Producer(stack.url, stack.key(tenant, "producer"), timeout=120)
        self._tenant, self._keyring, self._seed = tenant, keyring, seed
        self._values, self._stopping = itertools.count(), threading.Event()
        self._allowed, self._emitted = 0, []
        self.calls, self.erased = [], {}  # the second: each erased user's subject and erasure

    def start(self):
        jobs = [self._stream, self._swap, self._swap, self._swap, self._read, self._erase]
        self._pool = ThreadPoolExecutor(len(jobs))
        self._jobs = [
            self._pool.submit(job, random.Random(f"{self._seed}/{n}")) for n, job in enumerate(jobs)
        ]

    def allow(self, events):
        """Lets the stream send this many more, so that they spread over the faults."""
        self._allowed += events

    def finish(self):
        self._stopping.set()
        for job in self._jobs:
            job.result()
        self._producer.flush(300)
        for call, delivery in self._emitted:
            if delivery.acknowledged:
                call.finish("done")
        self._producer.close()

    def abandon(self):
        self._allowed = 0
        self._stopping.set()

    def send_largest(self):
        """The longest text, and metadata that brings the event within a kilobyte of the largest."""
        text = ("large " * MAX_TEXT_CHARS)[:MAX_TEXT_CHARS]
        padding = "x" * (MAX_EVENT_BYTES - MAX_TEXT_CHARS - 1024)
        self._emit(self._write("large", f"k{next(self._values)}"), text=text, metadata={"padding": padding})

    def _write(self, user, key, kind="write", expected=None):
        self.calls.append(call := Call(kind, user, key, f"v{next(self._values)}", expected))
        return call

    def _emit(self, call, **fields):
        delivery = self._producer.emit(**_event(call), **fields)
        self._emitted.append((call, delivery))

    def _stream(self, chance):
        sent = []
        while len(sent) < self._allowed or not self._stopping.is_set():
            for _ in range(min(50, self._allowed - len(sent))):
                sent.append(self._write(f"u{chance.randrange(USERS)}", f"k{chance.randrange(KEYS)}"))
                self._emit(sent[-1])
                if chance.random() < 0.03:
                    self._producer.emit(**_event(chance.choice(sent)))
            time.sleep(0.1)

    def _swap(self, chance):
        while not self._stopping.wait(chance.uniform(0.05, 0.3)):
            user = f"contested{chance.randrange(CONTESTED)}"
            if (read := self._get(user, "register")).result != "done":
                continue
            # Now and then it is slow, and another has written first.
            stale = read.version > 0 and chance.random() < 0.2
            call = self._write(user, "register", "swap", read.version - stale)
            try:
                outcome = self.client.remember(**_event(call), expected_version=call.expected)
            except OUTAGES:
                continue
            assert outcome.status in ("applied", "conflict", "accepted"), outcome
            if outcome.status == "applied":
                call.finish("done", outcome.version)
            elif outcome.status == "conflict":
                call.finish("failed")

    def _read(self, chance):
        while not self._stopping.wait(0.1):
            self._get(f"contested{chance.randrange(CONTESTED)}", "register", by_recall=True)

    def _get(self, user, key, by_recall=False):
        self.calls.append(call := Call("read", user, key))
        try:
            answer = (
                self.client.recall(key, user_id=user) if by_recall else self.client.memories(user_id=user)
            )
        except OUTAGES:
            call.finish("failed")
            return call
        memory = next((memory for memory in answer.memories if memory.key == key), None)
        call.value = memory and memory.value
        call.finish("done", memory.version if memory else 0)
        return call

    def _erase(self, chance):
        """Events are still on their way as the user is erased, and more come after it."""
        for number in itertools.count():
            user, dated = f"doomed{number}", datetime.now(UTC)
            first = self._write(user, "note")
            while not self._stopping.is_set() and not (subject := self._subject(first, dated)):
                time.sleep(0.5)
            for _ in range(chance.randrange(5, 25)):
                self._emit(self._write(user, "note"), time=dated)
                time.sleep(0.05)
            if self._stopping.is_set():
                return
            self.calls.append(call := Call("erase", user))
            while call.result != "done":
                try:
                    erasure = self.client.erase(user_id=user, reference=user, wait=False)
                    call.finish("done")
                except OUTAGES:
                    time.sleep(0.5)
            self.erased[user] = subject.id, erasure.id
            for _ in range(5):
                self._emit(self._write(user, "note"), time=dated)
                self._get(user, "note")

    def _subject(self, call, dated):
        try:
            self.client.remember(**_event(call), time=dated, wait=False)
            call.finish("done")
            return self._keyring.subjects.find(self._tenant, call.user)
        except OUTAGES:
            return None


def _event(call):
    return {"id": call.value, "user_id": call.user, "key": call.key, "value": call.value}
