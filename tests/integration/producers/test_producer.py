import socket
from contextlib import suppress

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, KafkaException
from opentelemetry import trace

from mnemolog import (
    BufferFull,
    InvalidRequest,
    NotAuthenticated,
    NotDelivered,
    NotPermitted,
    Producer,
    ServiceUnavailable,
)
from mnemolog.producers.kafka import sender
from mnemolog.producers.kafka.leases import LeaseKeeper
from mnemolog.schemas.lease import LEASE_SECONDS


@pytest.fixture
def produce(stack, keys):
    made = []

    def make(url=None, role="admin", kind=Producer, **options):
        made.append(kind(url or stack.url, keys[role], **options))
        return made[-1]

    yield make
    for producer in made:
        producer._close(0, quietly=True)


@pytest.fixture
def no_kafka():
    """Settings that name a port which this test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield {"bootstrap.servers": f"127.0.0.1:{held.getsockname()[1]}"}


def values(client, user):
    return [memory.value for memory in client.iter_memories(user_id=user)]


def test_a_client_that_ends_on_a_fatal_error_is_replaced(produce, client, user, monkeypatch):
    made = []

    class FatalAtFirst(confluent_kafka.Producer):
        def poll(self, timeout):
            if not made or made[0] is self:
                made.append(self)
                raise KafkaException(KafkaError(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, fatal=True))
            return super().poll(timeout)

    monkeypatch.setattr(confluent_kafka, "Producer", FatalAtFirst)
    producer = produce()
    sent = [producer.emit(user_id=user, key="seat", value=row) for row in range(3)]
    assert [each.outcome(30).version for each in sent] == [1, 2, 3]
    assert made and producer.flush() == []


def test_handles_give_the_acknowledgement_and_then_each_outcome(produce, client, user):
    producer, fact = produce(), {"user_id": user, "key": "seat"}
    first = producer.emit(id="e1", value="aisle", **fact)
    stale = producer.emit(value="window", expected_version=0, **fact)
    resent = producer.emit(id="e1", value="aisle", **fact)
    reused = producer.emit(id="e1", value="middle", **fact)
    assert first.wait(30).status == "accepted" and first.acknowledged
    outcomes = [handle.outcome(30) for handle in (first, stale, resent, reused)]
    assert [outcome.status for outcome in outcomes] == ["applied", "conflict", "applied", "rejected"]
    assert outcomes[2] == outcomes[0] and client.get(outcomes[0].memory_id).value == "aisle"
    with pytest.raises(InvalidRequest, match="user_id"):
        producer.emit("whose is this?")


def test_emit_returns_while_the_service_hangs_and_all_arrives_in_order_and_packed(
    produce, client, relay, user, monkeypatch
):
    records, pack = [], sender.pack
    monkeypatch.setattr(sender, "pack", lambda *given: records.append(1) or pack(*given))
    relay.flowing.clear()
    producer, users = produce(relay.url), [f"{user}-{n}" for n in range(3)]
    handles = [producer.emit(user_id=users[n % 3], key="step", value=f"s{n}") for n in range(90)]
    assert producer.pending == 90 and not any(handle.acknowledged for handle in handles)
    waiting = producer.flush(timeout=0.05)
    assert [(one.id, one.retrying) for one in waiting] == [(handle.id, True) for handle in handles]
    with pytest.raises(ServiceUnavailable):
        handles[0].wait(0.01)

    relay.flowing.set()
    assert producer.flush() == [] and len(records) == 3
    for n in range(3):
        history = client.history(handles[87 + n].outcome(30).memory_id)
        assert [version.value for version in history] == [f"s{step}" for step in range(n, 90, 3)]


def test_a_full_buffer_refuses_or_drops_and_says_which_events(produce, client, relay, user):
    relay.flowing.clear()
    strict, lenient = produce(relay.url, max_events=2), produce(relay.url, max_events=2, fail_open=True)
    for n in range(2):
        strict.emit(user_id=user, key=f"strict/{n}", value=n)
    with pytest.raises(BufferFull):
        strict.emit(user_id=user, key="strict/2", value=2)
    with pytest.raises(BufferFull):
        produce(relay.url, max_bytes=100).emit("x" * 200, user_id=user)
    handles = [lenient.emit(user_id=user, key=f"lenient/{n}", value=10 + n) for n in range(3)]
    assert lenient.dropped == 1 and handles[2].wait().status == "unconfirmed"

    relay.flowing.set()
    assert strict.flush() == []
    [dropped] = lenient.flush()
    assert (dropped.id, dropped.retrying) == (handles[2].id, False)
    assert lenient.emit(**dropped.event).outcome(30).status == "applied"
    assert sorted(values(client, user)) == [0, 1, 10, 11, 12]


def test_closing_with_kafka_unavailable_hands_the_events_back(produce, no_kafka, user):
    producer = produce(kafka=no_kafka)
    producer.emit("I collect stamps", user_id=user)
    with pytest.raises(NotDelivered) as raised:
        producer.close(timeout=0.3)
    [left] = raised.value.undelivered
    assert "stamps" not in f"{raised.value} {left}"
    assert produce().emit(**left.event).outcome(30).status == "applied"


def test_a_lease_that_is_refused_fails_only_its_own_events(produce, user):
    with pytest.raises(NotPermitted):
        produce(role="reader").emit("I collect stamps", user_id=user).wait(30)
    producer = produce(role="writer")
    refused = producer.emit("Refunds take five days", visibility="tenant")
    assert producer.emit("I collect stamps", user_id=user).outcome(30).status == "applied"
    assert [(one.id, one.retrying) for one in producer.flush()] == [(refused.id, False)]


def test_a_lease_is_reused_then_renewed_and_never_used_past_its_end(
    produce, relay, user, monkeypatch, eventually
):
    leases, now = [], 0.0
    monkeypatch.setattr(LeaseKeeper, "clock", staticmethod(lambda: now))

    class Watched(Producer):
        def _lease(self, users):
            leases.append(super()._lease(users))
            return leases[-1]

    producer = produce(relay.url, kind=Watched)

    def tick(value):
        return producer.emit(user_id=user, key="tick", value=value)

    for value in ("first", "second"):
        tick(value).wait(30)
    assert len(leases) == 1
    now = 0.8 * LEASE_SECONDS
    tick("ageing").wait(30)
    eventually(lambda: len(leases) > 1)
    assert leases[0].leases[0].write_key != leases[1].leases[0].write_key

    relay.flowing.clear()
    now = 3.0 * LEASE_SECONDS
    late = tick("last")
    assert [one.id for one in producer.flush(timeout=0.2)] == [late.id]
    relay.flowing.set()
    assert late.outcome(30).version == 4


def test_what_is_emitted_after_a_key_is_revoked_is_rejected_and_handed_back(stack, produce, client, user):
    key = client.create_key("leaver")
    flushed, asked, closed = producers = [Producer(stack.url, key.key) for _ in range(3)]
    for n, producer in enumerate(producers):
        producer.emit(user_id=user, key=f"before/{n}", value=n).wait(30)
    client.revoke_key(key.id)
    late = [producer.emit(user_id=user, key="after", value=9) for producer in producers]

    [left] = flushed.flush()
    assert (left.id, left.retrying) == (late[0].id, False) and "revoked" in left.cause
    flushed.close()
    # A producer may have found out by itself already. It then has no lease, and sends nothing.
    with suppress(NotAuthenticated):
        assert late[1].outcome(30).status == "rejected"
    for producer, delivery in ((asked, late[1]), (closed, late[2])):
        with pytest.raises(NotDelivered, match="revoked") as raised:
            producer.close()
        assert [one.id for one in raised.value.undelivered] == [delivery.id]
    assert produce().emit(**left.event).outcome(30).status == "applied"
    assert values(client, user) == [0, 1, 2, 9]


def test_the_agents_trace_goes_on_over_http_and_in_the_record(produce, relay, user, monkeypatch):
    packed, pack = [], sender.pack
    monkeypatch.setattr(sender, "pack", lambda *given: packed.append(next(pack(*given))) or iter(packed[-1:]))
    producer, parent = produce(relay.url), f"00-{0xABC:032x}-{0xDEF:016x}-01"
    producer.emit("I collect stamps", user_id=user).outcome(30)
    assert b"traceparent" not in relay.passed
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(0xABC, 0xDEF, False, trace.TraceFlags(1)))):
        producer.emit("I collect coins", user_id=user).outcome(30)
    assert [dict(one.record.headers).get("traceparent") for one in packed] == [None, parent]
    assert f"traceparent: {parent}".encode() in relay.passed


def test_erase_does_not_wait_for_a_full_buffer_and_drops_only_that_users_events(
    produce, client, no_kafka, user
):
    client.remember("I collect stamps", user_id=user)
    producer = produce(kafka=no_kafka, max_events=3)
    held = [producer.emit(f"Stamp {n} is blue", user_id=user) for n in range(2)]
    other = producer.emit("I collect coins", user_id=f"{user}-other")
    assert producer.erase(user_id=user).status == "purged"
    assert [handle.outcome().status for handle in held] == ["erased", "erased"]
    assert [one.id for one in producer.flush(timeout=0)] == [other.id]
    # No lease was asked for since, or the user would have a subject again.
    assert client.erase(user_id=user).status == "no_data"


def test_after_erase_the_user_comes_back_with_no_past(produce, client, user):
    producer = produce()
    producer.emit(user_id=user, key="first", value="old").wait(30)
    for n in range(20):
        producer.emit(user_id=user, key=f"k{n}", value="old")
    with pytest.raises(NotPermitted):
        produce(role="writer").erase(user_id=user)
    producer.erase(user_id=user, wait=False)
    assert producer.emit(user_id=user, key="again", value="new").outcome(30).status == "applied"
    assert values(client, user) == ["new"] and producer.flush() == []
