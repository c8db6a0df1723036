"""The clients. They write unique values, talk, compare and swap, read and erase, and record every call."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from mnemolog import Client, MnemologError, Producer, RateLimited, ServiceUnavailable
from mnemolog.schemas.fields import MAX_EVENT_BYTES, MAX_TEXT_CHARS
from tests.chaos.history import Call, Erased
from tests.integration.compliance.erasure.scanning import vectors_of

KEYS, CONTESTED, LONGEST_BURST, CLIENTS = 25, 4, 20, 4
OUTAGES = (ServiceUnavailable, RateLimited)
SESSION = "talk"
# The rules take no fact from these, and the reader quotes each with a confidence over 0.97.
SAYINGS = ("I play the cello in an orchestra", "我喜欢吃披萨", "both of my parents are dead")


class Workload:
    def __init__(self, stack, tenant, wiring, seed, users):
        key = stack.key(tenant, "client", "admin")
        # Each has connections of its own, so they reach different processes of the service.
        self._clients = [Client(stack.url, key, timeout=10, retries=1) for _ in range(CLIENTS)]
        self.client = Client(stack.url, key, timeout=60, retries=1)
        self._producer = Producer(stack.url, stack.key(tenant, "producer"), timeout=600)
        self.tenant, self._wiring, self._seed, self._users = tenant, wiring, seed, users
        self._values, self._stopping, self._abandoned = itertools.count(), threading.Event(), False
        self._allowed, self._sent, self._emitted, self._emitting = 0, [], [], threading.Lock()
        self.calls, self.erased, self.seen = [], {}, []
        # In the id, the text and the metadata of each user who is erased.
        self.marker = "".join(random.Random(tenant).choices("ghijklmnopqrstuvwxyz", k=18))

    def start(self):
        jobs = [self._stream, self._talk, self._swap, self._swap, self._swap, self._read, self._erase]
        self._pool = ThreadPoolExecutor(len(jobs))
        self._jobs = [
            self._pool.submit(job, random.Random(f"{self._seed}/{n}")) for n, job in enumerate(jobs)
        ]

    def allow(self, events):
        """Lets the stream send this many more, so that they spread over the faults."""
        self._allowed += events
        for job in self._jobs:
            if job.done():
                job.result()

    @contextmanager
    def producer_held(self):
        """Kafka has all that it emitted, and it emits nothing meanwhile."""
        with self._emitting:
            assert not self._producer.flush(300)
            yield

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
        self._allowed, self._abandoned = 0, True
        self._stopping.set()

    def send_largest(self):
        """The longest text, and metadata that brings the event within a kilobyte of the largest."""
        text = ("large " * MAX_TEXT_CHARS)[:MAX_TEXT_CHARS]
        padding = "x" * (MAX_EVENT_BYTES - MAX_TEXT_CHARS - 1024)
        self._emit(self._write("large", f"k{next(self._values)}"), text=text, metadata={"padding": padding})

    def new_user(self, prefix, **fields):
        """One whose first write is decided. Gives the subject."""
        call = self._write(f"{prefix}{next(self._values)}", "note")

        def decided():
            outcome = self.client.remember(**_event(call), **fields)
            return outcome.status != "accepted" and self._wiring.keyring.subjects.find(self.tenant, call.user)

        subject = self.insist(decided)
        call.finish("done")
        return subject

    def doomed_user(self):
        return self.new_user(self.marker, metadata={"word": self.marker})

    def erase(self, subject):
        """Gives the erasure's id. The user's secrets are noted first, for the search at the end."""
        store, user = self._wiring.keyring.store, subject.user_id
        key = bytes.fromhex(self.insist(lambda: store.get(f"subjects/{subject.id}"))["key"])
        secrets = {
            "key": [key, subject.derive("store"), subject.derive("index")],
            "vector": self._vectors(subject),
        }
        self.calls.append(call := Call("erase", user))
        erasure = self.insist(lambda: self.client.erase(user_id=user, reference=subject.id, wait=False))
        call.finish("done")
        self.erased[user] = Erased(subject.id, erasure.id, secrets)
        return erasure.id

    def insist(self, attempt):
        while not self._abandoned:
            try:
                if result := attempt():
                    return result
            except MnemologError as error:
                self._note(error)
            time.sleep(0.5)
        raise TimeoutError("The run was abandoned.")

    def _note(self, error):
        """A fault may make the service unavailable, and must lead to no other error."""
        if not isinstance(error, OUTAGES):
            self.seen.append(("wrong error", f"{type(error).__name__}: {error}"))

    def _vectors(self, subject):
        """As Milvus has them and as the model gave them, if they are made yet."""
        with suppress(*OUTAGES):
            if self._wiring.spaces.active():
                return [form for both in vectors_of(self._wiring, subject).values() for form in both]
        return []

    def _write(self, user, key, kind="write", expected=None):
        self.calls.append(call := Call(kind, user, key, f"v{next(self._values)}", expected))
        return call

    def _emit(self, call, **fields):
        with self._emitting:
            self._emitted.append((call, self._producer.emit(**_event(call), **fields)))

    def _stream(self, chance):
        """A user writes in bursts. Now and then an old event is sent again."""
        sent = self._sent
        while len(sent) < self._allowed or not self._stopping.is_set():
            until = min(len(sent) + 50, self._allowed)
            while len(sent) < until:
                user = f"u{chance.randrange(self._users)}"
                for _ in range(chance.randint(1, LONGEST_BURST)):
                    sent.append(self._write(user, f"k{chance.randrange(KEYS)}"))
                    self._emit(sent[-1])
                if chance.random() < 0.3:
                    with self._emitting:
                        self._producer.emit(**_event(chance.choice(sent)))
            time.sleep(0.1)

    def _talk(self, chance):
        for number in itertools.count():
            for text in SAYINGS:
                if self._stopping.wait(chance.uniform(0.1, 0.5)):
                    return
                call = self._write(f"talker{number}", None, "say")
                with self._emitting:
                    delivery = self._producer.emit(text, id=call.value, user_id=call.user, session_id=SESSION)
                self._emitted.append((call, delivery))

    def _swap(self, chance):
        while not self._stopping.wait(chance.uniform(0.05, 0.3)):
            user = f"contested{chance.randrange(CONTESTED)}"
            if (read := self._get(chance, user, "register")).result != "done":
                continue
            # Now and then it is slow, and another has written first.
            stale = read.version > 0 and chance.random() < 0.2
            call = self._write(user, "register", "swap", read.version - stale)
            try:
                outcome = chance.choice(self._clients).remember(
                    **_event(call), expected_version=call.expected
                )
            except MnemologError as error:
                self._note(error)
                continue
            assert outcome.status in ("applied", "conflict", "accepted"), outcome
            if outcome.status == "applied":
                call.finish("done", outcome.version)
            elif outcome.status == "conflict":
                call.finish("failed")

    def _read(self, chance):
        while not self._stopping.wait(0.1):
            self._get(chance, f"contested{chance.randrange(CONTESTED)}", "register", by_recall=True)

    def _get(self, chance, user, key, by_recall=False):
        client = chance.choice(self._clients)
        self.calls.append(call := Call("read", user, key))
        try:
            answer = client.recall(key, user_id=user) if by_recall else client.memories(user_id=user)
        except MnemologError as error:
            self._note(error)
            call.finish("failed")
            return call
        memory = next((memory for memory in answer.memories if memory.key == key), None)
        call.value = memory and memory.value
        call.finish("done", memory.version if memory else 0)
        return call

    def _erase(self, chance):
        """Events are still on their way as the user is erased, and more come after it."""
        while not self._stopping.is_set():
            dated = datetime.now(UTC)
            first = self._write(f"{self.marker}{next(self._values)}", "note")
            subject, user = self.insist(lambda: self._subject(first, dated)), first.user  # noqa: B023
            # Every other one has a vector by then, unless the embedder is far behind.
            for _ in range(chance.choice((0, 15))):
                if not self._vectors(subject):
                    time.sleep(0.1)
            for _ in range(chance.randrange(5, 25)):
                self._emit(self._write(user, "note"), time=dated, text=f"A note on {self.marker}")
                time.sleep(0.05)
            self._get(chance, user, "note", by_recall=True)
            self.erase(subject)
            for number in range(5):
                self._emit(self._write(user, "note"), time=dated)
                self._get(chance, user, "note", by_recall=number % 2)

    def _subject(self, call, dated):
        self.client.remember(**_event(call), time=dated, wait=False, metadata={"word": self.marker})
        call.finish("done")
        return self._wiring.keyring.subjects.find(self.tenant, call.user)


def _event(call):
    return {"id": call.value, "user_id": call.user, "key": call.key, "value": call.value}
