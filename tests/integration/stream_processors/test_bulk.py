"""A bulk write holds up neither another user's event nor their vector."""

from contextlib import closing

import pytest

from mnemolog import Client
from mnemolog.infra.wiring import Wiring
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.stream_processors.embed import Embed
from mnemolog.stream_processors.ingest.processor import Ingest


@pytest.fixture
def wiring(stack):
    with closing(Wiring(stack.settings)) as wiring:
        yield wiring


@pytest.fixture
def client(stack):
    with Client(stack.url, stack.api_key, timeout=30) as client:
        yield client


def notes(user, count):
    return [{"id": f"n{n}", "user_id": user, "key": f"note/{n}", "value": f"shelf {n}"} for n in range(count)]


def test_a_live_write_is_decided_ahead_of_a_bulk_and_only_once(stack, wiring, client, user, eventually):
    kafka, bulk = wiring.stores.kafka, f"{user}-bulk"
    stack.settle()
    with stack.stopped("ingest"):
        records = []
        late = {"id": "late", "user_id": bulk, "key": "note/0", "value": "moved", "expected_version": 1}
        live = {"id": "live", "user_id": user, "key": "plan", "value": "gold"}
        for events in (notes(bulk, 200), [late], [live]):
            starts = kafka.offsets(kafka.topics.events)
            client.send(events)
            for partition, end in kafka.offsets(kafka.topics.events).items():
                if starts[partition] < end:
                    records += kafka.read(kafka.topics.events, partition, starts[partition], end)
        ingest = Ingest(wiring.stores)
        for record in records:
            ingest.arrive(record)
        eventually(lambda: client.outcomes(["live"], user_id=user)[0].status == "applied")
        assert {each.status for each in client.outcomes(["n0", "late"], user_id=bulk)} == {"accepted"}
        assert wiring.stores.undecided() >= 3
    stack.settle()
    assert client.outcomes(["late"], user_id=bulk)[0].version == 2
    [plan] = client.memories(user_id=user).memories
    assert len(client.history(plan.id)) == 1
    subject = wiring.keyring.subjects.find("default", user)
    with wiring.database.connection() as connection:
        assert read_subjects(connection, [subject.id])[subject.id].log_position == 1


def test_a_live_text_is_embedded_at_once_and_a_queued_bulk_outlives_its_worker(stack, wiring, client, user):
    users = f"{user}-bulk", user
    with stack.stopped("embed"):
        client.send([*notes(users[0], 230), *notes(user, 2)], wait=True)
        subjects = [wiring.keyring.subjects.find("default", each) for each in users]

        def counts(table):
            with wiring.database.connection() as connection:
                query = f"SELECT count(*) FROM {table} WHERE subject = %s"
                return [connection.execute(query, (each.id,)).fetchone()[0] for each in subjects]

        with wiring.database.connection() as connection:
            heads = read_subjects(connection, [each.id for each in subjects])
        embed = Embed(wiring.stores, wiring.embedders, "", None)
        embed.follow([(each, heads[each.id]) for each in subjects])
        assert (counts("vectors"), counts("embed_queue"), embed.behind) == ([0, 2], [1, 0], True)
    stack.settle()
    assert (counts("vectors"), counts("embed_queue")) == ([230, 2], [0, 0])
