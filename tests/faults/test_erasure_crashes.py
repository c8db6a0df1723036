"""An erasure survives a crash at every write, a killed worker, a new snapshot, and its own size."""

import itertools
import time
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import UTC, datetime

import psycopg
import pytest
from confluent_kafka import TopicPartition

from mnemolog.compliance.erasure.request import enter_request, hide_now
from mnemolog.compliance.erasure.steps import carry_out
from mnemolog.infra.wiring import Wiring, build_cache_sink
from mnemolog.schemas.certificate import verify_certificate
from mnemolog.schemas.erasure import ErasureRequest
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.kafka import Kafka
from mnemolog.sinks.keyring.store import SqliteStore
from mnemolog.sinks.keyring.subjects import GRACE_SECONDS
from mnemolog.stream_processors.archive_sink import ArchiveSink
from mnemolog.stream_processors.erasure import ErasureProcessor
from mnemolog.stream_processors.milvus_sink import MilvusSink
from tests.integration.compliance.erasure.conftest import admin, connect, subject_of, tenant, wiring  # noqa: F401
from tests.integration.compliance.erasure.scanning import assert_gone, rows_of
from tests.integration.conftest import eventually, stack  # noqa: F401

# ruff: noqa: F811
USERS = 60


class Crash(BaseException):
    """No handler of the product's catches it, and an open transaction rolls back: as after `kill -9`."""


@contextmanager
def crashing(writes_left):
    """Counts writes to the keyring, Postgres and Kafka. The keyring's are not grouped, as on Vault."""

    def counted(call, is_write=lambda *_: True):
        def wrapper(*args, **options):
            result = call(*args, **options)
            if is_write(*args) and next(writes_left) <= 1:
                raise Crash
            return result

        return wrapper

    def changes_rows(_, sql, *__):
        return isinstance(sql, bytes) and any(
            verb in sql for verb in (b"INSERT", b"UPDATE s", b"UPDATE e", b"UPDATE r", b"DELETE")
        )

    with pytest.MonkeyPatch.context() as patch:
        for name in ("put", "create", "delete", "discard"):
            patch.setattr(SqliteStore, name, counted(getattr(SqliteStore, name)))
        patch.setattr(SqliteStore, "batch", lambda _: nullcontext())
        patch.setattr(psycopg.Connection, "execute", counted(psycopg.Connection.execute, changes_rows))
        patch.setattr(Kafka, "publish", counted(Kafka.publish, lambda _, __, records: records))
        yield


class Attempt:
    """One erasure and its sinks, in this process, until a crash. It knows only what the stores have."""

    def __init__(self, wiring, id):
        self.stores, self.id, self.read, self.due = wiring.stores, id, 0, 0.0
        self.sinks = [
            MilvusSink(self.stores, wiring.vector_index),
            build_cache_sink(wiring),
            ArchiveSink(self.stores, wiring.archive),
        ]
        opened = self.stores.keyring.ledger.opened(id)
        self.steps = carry_out(self.stores, wiring.terms, opened) if opened else iter(())

    def advance(self, deletes):
        """False once it has ended. `deletes` is the delete topic so far."""
        for record in (each for each in deletes[self.read :] if self.id.encode() in each.value):
            for sink in self.sinks:
                sink.arrive(record)
                sink.handle([record])
        self.read = len(deletes)
        for sink in self.sinks:
            sink.answer_requests()
        while self.due <= time.monotonic():
            if (pause := next(self.steps, None)) is None:
                return False
            self.due = time.monotonic() + pause
        return True


class Topic:
    def __init__(self, kafka, name):
        self.kafka, self.name, self.starts = kafka, name, kafka.offsets(name)

    def news(self):
        starts, self.starts = self.starts, self.kafka.offsets(self.name)
        spans = {number: range(starts[number], end) for number, end in self.starts.items()}
        return list(self.kafka.read_spans(self.name, spans))


@pytest.mark.parametrize("scope", ["user", "session"])
def test_a_crash_after_any_write_loses_nothing(stack, wiring, admin, subject_of, eventually, scope):
    """User N's erasure crashes at its Nth write. They take turns, so their waits overlap."""
    said = [("gone", "I live in Timbuktu"), ("gone", "We spoke of walruses"), ("kept", "I keep bees")]
    users = {n: f"user-{n}" for n in range(USERS + 1)}
    events = [{"user_id": u, "session_id": s, "text": text} for u in users.values() for s, text in said]
    admin.send(events, wait=True)
    stack.settle()
    eventually(lambda: not wiring.keyring.ledger.open_ids())
    subjects, bystander = {n: subject_of(user).id for n, user in users.items()}, users.pop(0)
    eraser, kafka = wiring.keyring.credentials.authenticate(admin.api_key), wiring.stores.kafka
    names = kafka.topics.deletes, kafka.topics.delete_receipts, kafka.topics.erasure_results
    delete_topic, receipts, results = (Topic(kafka, name) for name in names)
    writes_left, crashed, attempts, deletes = {n: itertools.count(n, -1) for n in users}, set(), {}, []

    with stack.stopped("sinks"), closing(Wiring(stack.settings)) as own:
        stores, receiver = own.stores, ErasureProcessor(own.stores, own.terms)

        def survives(n, work):
            try:
                with nullcontext() if n in crashed else crashing(writes_left[n]):
                    work(n)
            except Crash:
                crashed.add(n)
                return False
            return True

        def ask(n):
            narrow = {"session_id": "gone"} if scope == "session" else {}
            request = ErasureRequest(scope=scope, user_id=users[n], reference=f"r{n}", **narrow)
            hide_now(stores, eraser, enter_request(stores, eraser, request).deletion)

        def advance(n):
            if not attempts[n].advance(deletes):
                del attempts[n]

        for n in users:
            id = own.keyring.ledger.draft(eraser.tenant, scope, f"r{n}", "", datetime.now(UTC)).id
            # Once it is open it needs no retry. Before that, the caller had no answer and retries.
            if not survives(n, ask) and not own.keyring.ledger.is_open(id):
                ask(n)
            attempts[n] = Attempt(own, id)
        deadline = time.monotonic() + 240
        while attempts:
            assert time.monotonic() < deadline, f"these do not finish: {list(attempts)}"
            deletes += delete_topic.news()
            receiver.handle(receipts.news())
            for n in list(attempts):
                if not survives(n, advance):
                    attempts[n] = Attempt(own, attempts[n].id)

    assert 25 < len(crashed) < USERS and crashed == set(range(1, len(crashed) + 1))
    counts, key = set(), admin.signing_key()
    for n, user in users.items():
        certificate = verify_certificate(admin.erasure(reference=f"r{n}").certificate, key)
        given = {receipt.sink: receipt.count for receipt in certificate.receipts}
        assert given.keys() == {"postgres", "milvus", "cache", "archive"}
        counts.add(given["postgres"])
        if scope == "user":
            assert (certificate.shredded_at - certificate.hidden_at).total_seconds() >= GRACE_SECONDS
            assert_gone(wiring, subjects[n])
        else:
            left = admin.export(user_id=user).decode()
            assert "bees" in left and "Timbuktu" not in left and "walruses" not in left
    assert len(counts) == 1 and {each.key.decode() for each in results.news()} == {f"r{n}" for n in users}
    leftovers = [wiring.keyring.store.names(folder) for folder in ("open", "orders", "dropping")]
    assert leftovers == [[], [], []] and admin.verify().ok
    assert len(admin.memories(user_id=bystander).memories) >= len(said)


def test_the_workers_are_killed_and_postgres_is_away(stack, wiring, admin, subject_of, eventually):
    admin.send([{"user_id": user, "text": "I keep bees"} for user in ("ann", "bob", "cat")], wait=True)
    stack.settle()
    subjects = [subject_of(user).id for user in ("ann", "bob")]
    first = admin.erase(user_id="ann", wait=False)
    stack.kill("sinks")
    with stack.stopped("postgres"):
        second = admin.erase(user_id="bob", wait=False)
        assert second.status == "accepted"
    # This process's own pool learns of the restart from its first failed call.
    with suppress(ServiceUnavailable), wiring.database.connection() as connection:
        connection.execute("SELECT 1")
    assert admin.memories(user_id="bob").memories == []
    for erasure, subject in zip((first, second), subjects, strict=True):
        eventually(lambda erasure=erasure: admin.erasure(erasure.id).status == "purged", 120)
        assert_gone(wiring, subject)
    assert admin.memories(user_id="cat").memories


def test_erasures_end_with_connect_stopped_and_a_new_snapshot_brings_no_one_back(
    stack, wiring, admin, subject_of, eventually
):
    said = [("gone", "We spoke of walruses"), ("kept", "We spoke of bees")]
    admin.send(
        [{"user_id": u, "session_id": s, "text": t} for u in ("ann", "bob") for s, t in said], wait=True
    )
    stack.settle()
    (ann, bob), space = (subject_of(user).id for user in ("ann", "bob")), wiring.spaces.active().id
    before = [len(wiring.vector_index.versions(space, subject)) for subject in (ann, bob)]
    with stack.stopped("connect"):
        whole = admin.erase(user_id="ann")
        partial = admin.erase(scope="session", user_id="bob", session_id="gone")
        assert whole.status == partial.status == "purged"
        counts = [{r.sink: r.count for r in erasure.receipts}["milvus"] for erasure in (whole, partial)]
        assert counts[0] == before[0] and 0 < counts[1] < before[1]
        assert_gone(wiring, ann)
        eventually(lambda: len(wiring.vector_index.versions(space, bob)) == before[1] - counts[1])
        with wiring.database.connection() as connection:
            assert connection.execute(
                "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
            ).fetchall()
    admin.remember("A new vector needs the change stream", user_id="bob")
    stack.settle()
    assert_gone(wiring, ann)


def test_a_request_that_the_delete_topic_no_longer_has_is_published_again(
    stack, wiring, admin, subject_of, eventually
):
    """So an erasure that was open before the sinks consumed that topic ends too."""
    admin.remember("I keep bees", user_id="ann")
    stack.settle()
    subject, kafka, ledger = subject_of("ann").id, wiring.stores.kafka, wiring.keyring.ledger
    with stack.stopped("sinks"):
        id = admin.erase(user_id="ann", wait=False).id
        steps = carry_out(wiring.stores, wiring.terms, ledger.opened(id))
        eventually(lambda: next(steps) and admin.erasure(id).receipts)
        ends = [
            TopicPartition(kafka.topics.deletes, *end) for end in kafka.offsets(kafka.topics.deletes).items()
        ]
        for deleted in kafka.admin.delete_records(ends).values():
            deleted.result()
    eventually(lambda: admin.erasure(id).status == "purged", 120)
    assert_gone(wiring, subject)


@pytest.mark.not_in_ci
def test_twenty_thousand_memories_go_whatever_a_stores_page_size(stack, wiring, admin, subject_of):
    """It does not wait for their vectors, so the erasure also meets an embedder at work."""
    admin.remember("Bob collects stamps", user_id="bob")
    notes = [
        {"user_id": "ann", "session_id": f"s{n % 2}", "key": f"k{n}", "value": f"v{n}"} for n in range(20_000)
    ]
    assert {outcome.status for outcome in admin.send(notes, wait=True)} == {"applied"}
    subject = subject_of("ann")

    assert admin.erase(scope="session", user_id="ann", session_id="s0", timeout=120).status == "purged"
    left = [memory.session_id for memory in admin.iter_memories(user_id="ann") if memory.key]
    assert left == ["s1"] * 10_000 and rows_of(wiring, subject.id)["memories"] >= 20_000

    assert admin.erase(user_id="ann", timeout=120).status == "purged"
    stack.settle()
    assert_gone(wiring, subject.id)
    assert [memory.text for memory in admin.iter_memories(user_id="bob")] == ["Bob collects stamps"]
