"""An erasure survives a crash at every write, a killed worker, a new snapshot, and its own size."""

import itertools
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import timedelta

import orjson
import psycopg
import pytest

from mnemolog.compliance.erasure import steps
from mnemolog.compliance.erasure.request import enter_request, hide_now
from mnemolog.infra.wiring import Wiring, build_cache_sink
from mnemolog.schemas.certificate import verify_certificate
from mnemolog.schemas.erasure import ErasureRequest
from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.sinks.kafka import Kafka, KafkaMessage
from mnemolog.sinks.keyring.store import SqliteStore
from mnemolog.stream_processors import erasure as processor
from mnemolog.stream_processors.archive_sink import ArchiveSink
from mnemolog.stream_processors.milvus_sink import MilvusSink
from tests.integration.compliance.erasure.conftest import admin, connect, subject_of, tenant, wiring  # noqa: F401
from tests.integration.compliance.erasure.scanning import assert_gone, records_of, rows_of
from tests.integration.conftest import eventually, stack  # noqa: F401

# ruff: noqa: F811
USERS = 90


class Crash(BaseException):
    """No handler of the product's catches it, and an open transaction rolls back: as after `kill -9`."""


@contextmanager
def crashing_after(writes):
    """Counts the writes to the keyring, Postgres and Kafka. The keyring's are not grouped, as on Vault."""
    count = itertools.count(1)

    def counted(call, is_write=lambda *_: True):
        def wrapper(*args, **options):
            result = call(*args, **options)
            if is_write(*args) and next(count) >= writes:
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


class Workers:
    """The real processors in this process, so that they can crash at a chosen write."""

    def __init__(self, wiring):
        self.stores, self.terms, self.kafka = wiring.stores, wiring.terms, wiring.stores.kafka
        milvus, archive = (
            MilvusSink(self.stores, wiring.vector_index),
            ArchiveSink(self.stores, wiring.archive),
        )
        self.sinks = [milvus, build_cache_sink(wiring), archive]
        self.read = self.kafka.offsets(self.kafka.topics.delete_receipts)

    def ask(self, eraser, request):
        deletion = enter_request(self.stores, eraser, request)
        hide_now(self.stores, eraser, deletion)

    def finish(self, subject_id):
        """As workers that have just started: they know only what the stores hold."""
        erase, topic = processor.ErasureProcessor(self.stores, self.terms), self.kafka.topics.delete_receipts
        change = KafkaMessage("", 0, 0, None, orjson.dumps({"after": {"id": subject_id}}))
        for _ in range(50):
            erase.tick()
            if not self.stores.keyring.ledger.open_ids():
                return
            for sink in self.sinks:
                sink.handle([change])
            for number, end in self.kafka.offsets(topic).items():
                if self.read[number] < end:
                    erase.handle(list(self.kafka.read(topic, number, self.read[number], end)))
                    self.read[number] = end
        raise AssertionError("the erasure does not finish")


@pytest.mark.parametrize("scope", ["user", "session"])
def test_a_crash_after_any_write_loses_nothing(
    stack, wiring, admin, subject_of, monkeypatch, eventually, scope
):
    said = [("gone", "I live in Timbuktu"), ("gone", "We spoke of walruses"), ("kept", "I keep bees")]
    users = [f"user-{n}" for n in range(USERS)]
    admin.send([{"user_id": u, "session_id": s, "text": text} for u in users for s, text in said], wait=True)
    stack.settle()
    eventually(lambda: not wiring.keyring.ledger.open_ids())
    for name, none in (("GRACE_SECONDS", 0), ("_HEAD_START", timedelta()), ("_READS_SETTLE", timedelta())):
        monkeypatch.setattr(steps, name, none)
    eraser, topics = wiring.keyring.credentials.authenticate(admin.api_key), wiring.stores.kafka.topics
    starts, counts = wiring.stores.kafka.offsets(topics.erasure_results), set()

    with stack.stopped("sinks"), closing(Wiring(stack.settings)) as own:
        workers = Workers(own)
        for writes, user in enumerate(users, 1):
            subject, narrow = subject_of(user), {"session_id": "gone"} if scope == "session" else {}
            request, answered = (
                ErasureRequest(scope=scope, user_id=user, reference=f"r{writes}", **narrow),
                False,
            )
            try:
                with crashing_after(writes):
                    workers.ask(eraser, request)
                    answered = True
                    workers.finish(subject.id)
                break
            except Crash:
                pass
            # Once it is in the ledger it needs no retry. Before that, the caller had no answer and retries.
            workers.finish(subject.id)
            if own.keyring.ledger.get(own.keyring.ledger.id_of(eraser.tenant, request.reference)) is None:
                assert not answered
                workers.ask(eraser, request)
                workers.finish(subject.id)

            erasure = admin.erasure(reference=request.reference)
            receipts = verify_certificate(erasure.certificate, admin.signing_key()).receipts
            assert {receipt.sink for receipt in receipts} == {"postgres", "milvus", "cache", "archive"}
            counts.add(next(receipt.count for receipt in receipts if receipt.sink == "postgres"))
            if scope == "user":
                assert_gone(wiring, subject.id)
            else:
                held = admin.export(user_id=user).decode()
                assert "bees" in held and "Timbuktu" not in held and "walruses" not in held
        else:
            pytest.fail("an erasure makes more writes than there are users")

    assert writes > 25 and len(counts) == 1, (writes, counts)
    published = {reference for reference, _ in records_of(wiring, topics.erasure_results, starts)}
    assert published == {f"r{n}" for n in range(1, writes + 1)}
    leftovers = [wiring.keyring.store.names(folder) for folder in ("open", "orders", "dropping")]
    assert leftovers == [[], [], []] and admin.verify().ok
    assert all(len(admin.memories(user_id=user).memories) >= len(said) for user in users[writes:])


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


def test_a_marker_that_a_lost_slot_never_carried_comes_with_the_new_snapshot(
    stack, wiring, admin, subject_of, eventually
):
    admin.send([{"user_id": user, "text": "I keep bees"} for user in ("ann", "bob", "cat")], wait=True)
    stack.settle()
    subjects = [subject_of(user).id for user in ("ann", "bob", "cat")]
    admin.erase(user_id="ann")
    with stack.stopped("connect"):
        id = admin.erase(user_id="bob", wait=False).id
        eventually(lambda: admin.erasure(id).status == "shredded")
        assert sorted(admin.erasure(id).waiting_for) == ["archive", "cache", "milvus"]
        with wiring.database.connection() as connection:
            assert connection.execute(
                "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
            ).fetchall()
    eventually(lambda: admin.erasure(id).status == "purged", 120)
    stack.settle()
    for subject in subjects[:2]:
        assert_gone(wiring, subject)
    assert wiring.vector_index.versions(wiring.spaces.active().id, subjects[2])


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
