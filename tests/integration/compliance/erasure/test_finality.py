"""Nothing brings an erased person back, and nothing but a proper request erases one."""

import dataclasses
import threading
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from confluent_kafka.admin import ConfigResource

from mnemolog import BufferFull, InvalidRequest, NotFound, NotPermitted, Producer
from mnemolog.compliance.erasure.request import erasures_health
from mnemolog.compliance.erasure.results import describe
from mnemolog.schemas.envelope import entry, pack
from mnemolog.schemas.erasure import DELETE_TYPE, RECEIPT_TYPE, DeleteRecord, ReceiptRecord
from mnemolog.schemas.event import Event, new_id
from mnemolog.schemas.lease import Lease
from mnemolog.schemas.topics import cloud_event
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.stream_processors.embed import Embed
from tests.integration.compliance.erasure.scanning import assert_gone, rows_of
from tests.integration.producers.conftest import relay  # noqa: F401

YESTERDAY = datetime.now(UTC) - timedelta(days=1)


def texts(client, user):
    return [memory.text for memory in client.iter_memories(user_id=user)]


def sealed(subject, credential, text):
    entries = [entry(Event(user_id=subject.user_id, text=text).encode(), datetime.now(UTC))]
    return next(pack(Lease.grant(subject, credential, "lease"), entries)).record


def test_late_work_of_every_kind_brings_no_one_back(stack, wiring, admin, subject_of, relay, eventually):  # noqa: F811
    kafka, key_id = wiring.stores.kafka, admin.api_key.split("_")[1]
    chats = [{"id": f"c{n}", "user_id": "ann", "text": f"Old note {n}", "time": YESTERDAY} for n in range(3)]
    [first, *_] = admin.send(chats, wait=True)
    admin.remember("Bob collects stamps", user_id="bob")
    subject = subject_of("ann")
    late = sealed(subject, key_id, "Sealed before, delivered after")
    poison = sealed(subject, "0" * 16, "From a key that is not known")
    kafka.publish(kafka.topics.events, [poison])
    [letter] = eventually(admin.dead_letters)

    with (
        Producer(stack.url, admin.api_key) as cached,
        Producer(relay.url, admin.api_key, max_events=3) as full,
    ):
        cached.emit("This fetches the write key", user_id="ann").outcome(30)
        relay.flowing.clear()
        buffered = [full.emit(f"Buffered {n}", user_id="ann") for n in range(3)]
        with pytest.raises(BufferFull):
            full.emit("One too many", user_id="ann")

        erasure = admin.erase(user_id="ann", reference="ticket-1", wait=False)
        assert erasure.status == "hidden"
        assert admin.recall("old note", user_id="ann").memories == texts(admin, "ann") == []
        with pytest.raises(NotFound):
            admin.get(first.memory_id)
        assert cached.emit("With the cached key", user_id="ann").outcome(30).status == "erased"

        assert admin.erase(user_id="ann", reference="ticket-1").status == "purged"
        relay.flowing.set()
        assert [each.outcome(30).status for each in buffered] == ["erased"] * 3
    kafka.publish(kafka.topics.events, [late, poison])
    with pytest.raises(NotFound):
        admin.retry_dead_letter(letter.id)
    again = [*chats, *(chat | {"id": new_id()} for chat in chats)]
    assert {outcome.status for outcome in admin.send(again, wait=True)} == {"erased"}
    stack.settle()
    assert_gone(wiring, subject.id)
    assert (texts(admin, "ann"), texts(admin, "bob"), admin.dead_letters()) == (
        [],
        ["Bob collects stamps"],
        [],
    )

    # The same id may come back, with no past, and the old reference does not touch it.
    admin.remember("Ann starts afresh", user_id="ann")
    assert admin.erase(user_id="ann", reference="ticket-1").id == erasure.id
    assert texts(admin, "ann") == ["Ann starts afresh"] and subject_of("ann").id != subject.id
    with pytest.raises(InvalidRequest, match="reference: already names"):
        admin.erase(user_id="bob", reference="ticket-1")


def test_queued_work_and_a_sink_that_is_down(stack, wiring, admin, tenant, subject_of, eventually):
    kafka, topics = wiring.stores.kafka, wiring.stores.kafka.topics
    admin.remember("Bob collects stamps", user_id="bob")
    admin.send([{"user_id": "ann", "text": f"Note {n}"} for n in range(3)], wait=True)
    subject, embedding, go_on = subject_of("ann"), threading.Event(), threading.Event()
    stack.settle()

    class SlowModel:
        def get(self, *_):
            return self

        def embed(self, texts):
            embedding.set()
            go_on.wait(120)
            return wiring.embedders.get(wiring.spaces.active().model, None).embed(texts)

    with stack.stopped("embed", "milvus"):
        # An assistant's turn goes to the embedder alone, and not through the reader.
        admin.remember("This one is being embedded", user_id="ann", role="assistant")
        with wiring.database.connection() as connection:
            head = read_subjects(connection, [subject.id])[subject.id]
        worker = threading.Thread(
            target=Embed(wiring.stores, SlowModel(), "", None).follow, args=[[(subject, head)]]
        )
        worker.start()
        assert embedding.wait(30)
        stack.stop("ingest")
        assert admin.send([{"user_id": "ann", "text": "This one waits in Kafka"}])[0].status == "accepted"

        id = admin.erase(user_id="ann", wait=False).id
        forged = ReceiptRecord(erasure_id=id, subject=subject.id, sink="milvus", count=3, token=new_id())
        eventually(lambda: admin.erasure(id).receipts)
        kafka.publish(
            topics.delete_receipts, [cloud_event(RECEIPT_TYPE, subject.id, forged.model_dump_json().encode())]
        )
        eventually(lambda: (now := admin.erasure(id)).status == "shredded" and now.waiting_for == ["milvus"])
        go_on.set()
        worker.join()
        assert "vectors" not in rows_of(wiring, subject.id)

        [held] = admin.erasures(open=True)
        assert (held.id, held.waiting_for, held.overdue, held.certificate) == (id, ["milvus"], False, None)
        assert stack.status()["parts"]["erasures"]["healthy"]
        strict = dataclasses.replace(wiring.terms, overdue_seconds=1)
        assert wiring.keyring.ledger.oldest_open_seconds() >= 3
        assert describe(wiring.stores, strict, wiring.keyring.ledger.get(id)).overdue
        part = erasures_health(wiring.keyring, strict)
        assert not part.healthy and "overdue" in part.detail

    eventually(lambda: admin.erasure(id).status == "purged", 60)
    assert {receipt.sink: receipt.count for receipt in admin.erasure(id).receipts}["milvus"] == 3
    stack.settle()
    assert admin.replay().subjects
    assert_gone(wiring, subject.id)
    assert (texts(admin, "ann"), texts(admin, "bob")) == ([], ["Bob collects stamps"])


def test_only_a_proper_request_erases(stack, wiring, admin, connect, tenant, subject_of, cli):
    kafka, memory = wiring.stores.kafka, admin.remember("Ann keeps bees", user_id="ann").memory_id
    subject, stranger = subject_of("ann").id, connect("stranger", "admin", f"other-{tenant}")
    nothing = admin.erase(user_id="nobody", reference="ticket-0")
    forged = DeleteRecord(
        id=nothing.id, tenant=tenant, scope="user", subject=subject, operator="x", requested_at=YESTERDAY
    )
    kafka.publish(
        kafka.topics.deletes, [cloud_event(DELETE_TYPE, subject, forged.model_dump_json().encode())]
    )

    for body, cause in [
        ({"user_id": "ann"}, "scope"),
        ({"scope": "user"}, "user_id: is needed"),
        ({"scope": "user", "user_id": ""}, "user_id"),
        ({"scope": "user", "user_id": None}, "user_id: is needed"),
        ({"scope": "user", "user_id": "ann", "session_id": "s"}, "session_id: does not go"),
        ({"scope": "session", "user_id": "ann"}, "session_id: is needed"),
        ({"scope": "agent", "user_id": "ann"}, "agent_id: is needed"),
        ({"scope": "memory", "memory_id": "*"}, "memory_id"),
        ({"scope": "tenant"}, "tenant: is needed"),
        ({"scope": "tenant", "tenant": tenant, "user_id": "ann"}, "user_id: does not go"),
    ]:
        headers = {"Authorization": f"Bearer {admin.api_key}"}
        answer = httpx.post(f"{stack.url}/v1/erasures", json=body, headers=headers, trust_env=False)
        assert answer.status_code == 422 and cause in answer.text, body
    with pytest.raises(NotPermitted):
        connect("agent").erase(user_id="ann")
    with pytest.raises(NotPermitted):
        stranger.erase(scope="tenant", tenant=tenant)
    with pytest.raises(NotFound):
        stranger.erasure(nothing.id)
    assert (
        stranger.erase(user_id="ann").status
        == stranger.erase(scope="memory", memory_id=memory).status
        == "no_data"
    )
    assert admin.erase(user_id="ANN").status == nothing.status == "no_data"
    assert cli("erase", "--user", "ann", input="n\n", check=False).returncode == 1
    assert [erasure.reference for erasure in admin.erasures()][1:] == ["ticket-0"]
    assert admin.get(memory).text == "Ann keeps bees"


def test_every_topic_lets_go_of_its_records_in_time(wiring):
    """By the broker's clock, and with segments that end even if they never fill."""
    admin, prefix = wiring.stores.kafka.admin, wiring.settings.kafka.prefix
    names = [name for name in admin.list_topics(timeout=30).topics if name.startswith(f"{prefix}.")]
    described = admin.describe_configs([ConfigResource("topic", name) for name in names])
    configs = {
        topic.name: {name: entry.value for name, entry in f.result().items()}
        for topic, f in described.items()
    }
    # Connect's own three are compacted: they hold its settings and positions, and nothing of a subject.
    ours = {name: config for name, config in configs.items() if "connect" not in name}
    assert len(ours) >= 7
    for name, config in ours.items():
        assert config["cleanup.policy"] == "delete", name
        # Events are trimmed once they are decided, and never by age.
        retention = int(config["retention.ms"])
        assert retention == -1 if name == f"{prefix}.events" else 0 < retention <= 28 * 86_400_000, name
        assert int(config["segment.ms"]) <= 86_400_000, name
        assert config["message.timestamp.type"] == "LogAppendTime" or "heartbeats" in name
