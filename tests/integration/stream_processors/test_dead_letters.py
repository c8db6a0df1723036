"""A record that cannot be read blocks nothing; an outage is retried and never dead-lettered."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from mnemolog import Client, InvalidRequest, Producer
from mnemolog.infra.wiring import Wiring
from mnemolog.schemas.envelope import EVENTS_TYPE, entry, pack
from mnemolog.schemas.event import Event
from mnemolog.schemas.lease import Lease
from mnemolog.schemas.topics import cloud_event


@pytest.fixture(scope="module")
def stores(stack):
    with closing(Wiring(stack.settings)) as wiring:
        yield wiring.stores


@pytest.fixture(scope="module")
def admin(stack):
    with Client(stack.url, stack.api_key, timeout=30) as admin:
        yield admin


def sealed(stores, user, credential, **fields):
    [subject] = stores.keyring.subjects.ensure("default", [user])
    entries = [entry(Event(user_id=user, **fields).encode(), datetime.now(UTC))]
    [packed] = pack(Lease.grant(subject, credential, "lease"), entries)
    return packed.record


def new_letters(admin, before):
    return [letter for letter in admin.dead_letters() if letter.id not in {old.id for old in before}]


def test_poison_blocks_nothing_and_its_content_is_not_copied(stack, stores, admin, user):
    before, kafka = admin.dead_letters(), stores.kafka
    starts = kafka.offsets(kafka.topics.dead_letters)
    good = sealed(stores, user, stack.api_key.split("_")[1], key="k", value="v")
    envelope = json.loads(good.value)
    poison = [
        b'{"text": "plain words"}',
        b"\xff\xfe",
        None,
        json.dumps(envelope | {"sealed": "AAAA" * 20}).encode(),
        json.dumps(envelope | {"subject": "f" * 32}).encode(),
    ]
    kafka.publish(kafka.topics.events, [cloud_event(EVENTS_TYPE, envelope["subject"], v) for v in poison])

    assert admin.remember(user_id=user, key="after", value="poison").status == "applied"
    letters = new_letters(admin, before)
    assert sorted(d.cause for d in letters) == ["broken_seal", *["not_sealed"] * 3, "unknown_subject"]
    ends = kafka.offsets(kafka.topics.dead_letters)
    published = [r.value for p in ends for r in kafka.read(kafka.topics.dead_letters, p, starts[p], ends[p])]
    assert {json.loads(value)["id"] for value in published} == {letter.id for letter in letters}
    listing = stack.cli("dead-letters").stdout
    assert letters[0].id in listing
    assert "plain words" not in listing + b"".join(published).decode() + stack.log_ends()
    with pytest.raises(InvalidRequest, match="not a sealed envelope"):
        admin.retry_dead_letter(next(d.id for d in letters if d.cause == "not_sealed"))


def test_a_retry_applies_the_event_once_its_cause_is_mended(stack, stores, admin, user, eventually):
    before, store = admin.dead_letters(), stores.keyring.store
    credential = stack.key(agent="mislaid").split("_")[1]
    record = store.get(f"credentials/{credential}")
    store.delete(f"credentials/{credential}")
    stores.kafka.publish(
        stores.kafka.topics.events, [sealed(stores, user, credential, id="e", key="k", value=7)]
    )
    [letter] = eventually(lambda: new_letters(admin, before))
    assert letter.cause == "unknown_credential"

    store.put(f"credentials/{credential}", record)
    stack.cli("dead-letters", "retry", letter.id, letter.id)
    [outcome] = admin.outcomes(["e"], user_id=user, wait=True)
    assert [(v.value, v.agent_id) for v in admin.history(outcome.memory_id)] == [(7, "mislaid")]


def test_events_wait_out_an_outage_of_postgres(stack, admin, user):
    before = admin.dead_letters()
    with Producer(stack.url, stack.api_key) as producer:
        assert producer.emit(user_id=user, key="n", value="v0").outcome().version == 1
        with stack.stopped("postgres"):
            sent = [producer.emit(user_id=user, key="n", value=f"v{n}") for n in range(1, 20)]
            assert producer.flush() == []
            assert admin.remember(user_id=user, key="other", value=1, wait=False).status == "accepted"
        assert [delivery.outcome().version for delivery in sent] == list(range(2, 21))
    assert new_letters(admin, before) == []
