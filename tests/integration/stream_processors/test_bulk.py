"""A bulk write or a flood holds up neither another user's event nor their vector."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from mnemolog import Client
from mnemolog.infra.wiring import Wiring
from mnemolog.schemas.envelope import entry
from mnemolog.schemas.event import Event
from mnemolog.sinks.postgres.log import read_offsets
from mnemolog.sinks.postgres.subjects import read_subjects
from mnemolog.stream_processors.embed import Embed
from mnemolog.stream_processors.ingest.processor import Ingest
from tests.integration.tenancy import Tenant

NOW = datetime.now(UTC)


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


def test_live_writes_are_decided_ahead_of_a_bulk_and_of_a_flood_and_only_once(
    stack, wiring, client, user, eventually
):
    stores, bulk = wiring.stores, f"{user}-bulk"
    kafka, topic = stores.kafka, stores.kafka.topics.events
    stack.settle()
    with Tenant(stack) as other, stack.stopped("ingest"):
        loud = wiring.keyring.credentials.authenticate(other.admin_key)
        flooding = wiring.keyring.subjects.ensure(other.name, [f"u{n}" for n in range(20)])
        # Greetings, which are stored nowhere and need no vectors.
        flood = [
            sent
            for n in range(40)
            for each in flooding
            for sent in stores.send(
                each, loud.id, [entry(Event(id=f"f{n}", user_id=each.user_id, text="hi").encode(), NOW)]
            )
        ]
        for sent in flood:
            sent.result()
        client.send(notes(bulk, 40))
        client.send(
            [{"id": "late", "user_id": bulk, "key": "note/0", "value": "moved", "expected_version": 1}]
        )
        client.send([{"id": "live", "user_id": user, "key": "plan", "value": "gold"}])

        # A worker that has one batch behind it, and never gets the next.
        ingest, ends = Ingest(stores), kafka.offsets(topic)
        with wiring.database.connection() as connection:
            starts = dict.fromkeys(ends, 0) | read_offsets(connection)
        longest = max(ends, key=lambda partition: ends[partition] - starts[partition])
        ingest.assign(set(ends))
        try:
            ingest.handle(list(kafka.read(topic, longest, starts[longest], starts[longest] + 60)))
            eventually(lambda: client.outcomes(["live"], user_id=user)[0].status == "applied")
            eventually(lambda: client.outcomes(["late"], user_id=bulk)[0].version == 2)
            last = [other.admin.outcomes(["f39"], user_id=each.user_id)[0].status for each in flooding]
            assert "accepted" in last
        finally:
            ingest.assign(set())
    stack.settle()
    subjects = [*flooding, *(wiring.keyring.subjects.find("default", each) for each in (bulk, user))]
    with wiring.database.connection() as connection:
        query = "SELECT count(*) FROM log WHERE subject = %s AND op = 'event'"
        counts = [connection.execute(query, (each.id,)).fetchone()[0] for each in subjects]
    assert counts == [40] * 20 + [41, 1]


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
