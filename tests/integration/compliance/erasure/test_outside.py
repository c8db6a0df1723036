"""A company's own stores and topics take part."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import confluent_kafka
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mnemolog import InvalidRequest, Producer, SetupRequired
from mnemolog.producers.kafka.bridge import Bridge
from mnemolog.producers.kafka.sink import Sink
from mnemolog.schemas.erasure import DELETE_TYPE, DeleteRecord
from mnemolog.schemas.outside import Order
from mnemolog.schemas.topics import cloud_event
from tests.integration.compliance.erasure.scanning import records_of
from tests.integration.harness import COMMAND

EXAMPLE = Path(__file__).parents[4] / "examples/outside_sink.py"


def test_the_example(stack, admin, tmp_path):
    env = stack.env | {"MNEMOLOG_API_KEY": admin.api_key}
    done = subprocess.run([sys.executable, EXAMPLE], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "Before: the warehouse has 2 rows of Alice's and 1 of Bob's",
        "Erasure: purged",
        "The warehouse's receipt: 2 row(s) deleted",
        "After: the warehouse has 0 rows of Alice's and 1 of Bob's",
    ]


def test_an_erasure_waits_for_each_outside_sink_and_only_it_learns_whom(
    stack, wiring, admin, tenant, subject_of, eventually
):
    kafka, (private, public), orders = wiring.stores.kafka, Sink.new_keys(), []
    for name, key in (("milvus", public), ("crm", "not a key"), ("crm", "A" * 43 + "=")):
        with pytest.raises(InvalidRequest):
            admin.register_sink(name, key)
    admin.register_sink("crm", public, scopes=["user", "session", "memory"])
    admin.register_sink("retired", Sink.new_keys()[1])
    with pytest.raises(SetupRequired):
        Sink("retired", private, admin)
    memory = admin.remember("Bob collects stamps", user_id="bob-the-user", session_id="the-session").memory_id
    admin.remember("Ann keeps bees", user_id="ann-the-user")
    starts = kafka.offsets(kafka.topics.deletes)
    admin.delete(memory)
    session = admin.erase(scope="session", user_id="bob-the-user", session_id="the-session", wait=False)
    unknown = admin.erase(user_id="only-in-the-crm", wait=False)
    with Producer(stack.url, admin.api_key) as producer:
        erasure = producer.erase(user_id="ann-the-user", wait=False)
    known = {
        "tenant": tenant,
        "scope": "user",
        "subject": subject_of("bob-the-user").id,
        "requested_at": erasure.requested_at,
    }
    forged = Order(erasure_id=erasure.id, user_id="bob-the-user", token="", **known).seal(
        public, Ed25519PrivateKey.generate()
    )
    record = DeleteRecord(id=erasure.id, operator="x", orders={"crm": forged}, **known)
    kafka.publish(
        kafka.topics.deletes, [cloud_event(DELETE_TYPE, record.subject, record.model_dump_json().encode())]
    )

    def delete(order):
        orders.append((order.scope, order.user_id, order.session_id, order.memory_ids))
        if len(orders) == 1:
            raise ConnectionError
        return 7

    eventually(lambda: sorted(admin.erasure(erasure.id).waiting_for) == ["crm", "retired"])
    with Sink("crm", private, admin) as sink:
        with pytest.raises(ConnectionError):
            eventually(lambda: sink.poll(delete, 0.1))
        stop = threading.Event()
        running = threading.Thread(target=sink.run, args=(delete, stop))
        running.start()
        try:
            eventually(lambda: [each.waiting_for for each in admin.erasures(open=True)] == [["retired"]] * 2)
        finally:
            stop.set()
            running.join()
    assert orders[0] in orders[1:]
    assert sorted(orders[1:], key=str) == [
        ("memory", "bob-the-user", None, [memory]),
        ("session", "bob-the-user", "the-session", []),
        ("user", "ann-the-user", None, []),
        ("user", "only-in-the-crm", None, []),
    ]
    published = json.dumps(records_of(wiring, kafka.topics.deletes, starts))
    assert erasure.id in published and "-the-" not in published and "the-session" not in published

    admin.remove_sink("retired")
    for each, unconfirmed in ((erasure, ["retired"]), (unknown, ["retired"]), (session, [])):
        certificate = eventually(lambda each=each: admin.erasure(each.id).certificate)
        assert (certificate.unconfirmed, {r.sink: r.count for r in certificate.receipts}["crm"]) == (
            unconfirmed,
            7,
        )
        assert "orders" in [remnant.what for remnant in certificate.remains]


def test_a_bare_kafka_client_asks_through_the_bridge_which_is_killed_half_way(
    stack, wiring, admin, tenant, eventually
):
    topic = f"requests-{tenant}"
    admin.send([{"user_id": user, "text": "Something to forget"} for user in ("ann", "42", "bob")], wait=True)
    admin.register_sink("slow", Sink.new_keys()[1])
    env = stack.env | {"MNEMOLOG_API_KEY": admin.api_key}
    with subprocess.Popen(
        [*COMMAND, "erasures", "bridge", topic], env=env, stderr=subprocess.PIPE, text=True
    ) as bridge:
        try:
            assert f"results go to {topic}.results" in bridge.stderr.readline()
            producer = confluent_kafka.Producer(
                dict(line.split("=", 1) for line in stack.cli("env", "--kafka").stdout.splitlines())
            )
            for value in (
                '{"user_id": "ann", "reference": "r-1", "raised_by": "the help desk"}',
                "not JSON",
                '{"reference": "r-2", "user_id": ""}',
                json.dumps({"reference": "r-3", "scope": "tenant", "tenant": tenant}),
                '{"user_id": 42, "reference": 4}',
            ):
                producer.produce(topic, value)
            assert producer.flush(30) == 0
            eventually(lambda: len(list(admin.erasures())) == 2)
            assert admin.memories(user_id="ann").memories == []
        finally:
            bridge.kill()
    admin.remove_sink("slow")

    def results():
        found = dict(records_of(wiring, f"{topic}.results", {}))
        return found if {"r-1", "4"} <= found.keys() else None

    stop = threading.Event()
    with Bridge(topic, client=admin) as again:
        running = threading.Thread(target=again.run, args=(stop,))
        running.start()
        try:
            found = eventually(results, 60)
        finally:
            stop.set()
            running.join()
    assert [found[reference]["status"] for reference in ("r-1", "r-2", "r-3", "4")] == [
        "purged",
        "rejected",
        "rejected",
        "purged",
    ]
    assert (
        found["r-1"]["certificate"]["reference"] == "r-1"
        and "user_id" in found["r-2"]["reason"]
        and len(found) == 5
    )
    assert len(list(admin.erasures())) == 2 and admin.memories(user_id="bob").memories
