"""One memory, one conversation session, one agent's writes, a whole tenant."""

from datetime import UTC, datetime, timedelta

import pytest

from mnemolog import NotAuthenticated, NotFound, VersionConflict
from mnemolog.schemas.certificate import verify_certificate
from mnemolog.schemas.envelope import entry
from mnemolog.schemas.event import Event
from tests.integration.compliance.erasure.scanning import assert_gone, key_of, vectors_of

YESTERDAY = datetime.now(UTC) - timedelta(days=1)


def sealed_vectors(wiring, subject, ids):
    """By number. Each sealing has a nonce of its own, so a vector that was made again differs."""
    query = """SELECT number, v.sealed FROM vectors v JOIN memories m USING (subject, number)
               WHERE subject = %s AND m.id = ANY (%s::uuid[])"""
    with wiring.database.connection() as connection:
        return dict(connection.execute(query, (subject.id, ids)).fetchall())


def held(admin, user):
    """All that the user's key still opens, in Postgres and Valkey."""
    return admin.export(user_id=user).decode()


def texts(client, user):
    return {memory.text for memory in client.iter_memories(user_id=user)}


def assert_replay_agrees(admin, *users):
    before = [texts(admin, user) for user in users]
    assert admin.verify().damage == []
    assert admin.replay().differing == 0
    assert [texts(admin, user) for user in users] == before


def send_late(wiring, client, subject, emitted_at, **fields):
    event = Event(user_id=subject.user_id, **fields)
    wiring.stores.send(subject, client.api_key.split("_")[1], [entry(event.encode(), emitted_at)])[0].result()
    return client.outcomes([event.id], user_id=subject.user_id, wait=True)[0].status


def test_a_session_goes_with_all_that_came_of_it(stack, wiring, scanner, admin, subject_of, eventually):
    def say(session, text=None, **fields):
        return admin.remember(text, user_id="ann", session_id=session, **fields)

    say("one", "I am allergic to peanuts")
    plan = say("one", key="plan", value="basic").memory_id
    say("secret", "I live in Timbuktu", metadata={"channel": "zebra"}, time=YESTERDAY)
    say("secret", "My dog is called Biscuit", metadata={"channel": "zebra"})
    say("secret", key="plan", value="platinum")
    say("secret", "ok")
    fleeting = say("secret", "The walrus parcel waits at the door", ttl=0.2).memory_id
    say("two", "My dog is called Biscuit")
    admin.remember("I play the oboe", user_id="bob", session_id="secret")
    admin.set_session_state({"mood": "grumpy"}, user_id="ann", session_id="secret")
    admin.recall("Is the quince ripe?", user_id="ann", session_id="secret")
    subject, before = subject_of("ann"), datetime.now(UTC)
    eventually(lambda: wiring.archive.ids(subject.id) == [fleeting])
    stack.settle()
    vectors, words = (
        vectors_of(wiring, subject),
        ("Timbuktu", "zebra", "platinum", "walrus", "grumpy", "quince", "secret"),
    )
    doomed = [m.id for m in admin.iter_memories(user_id="ann") if "Timbuktu" in m.text]
    secrets = {"doomed": [vectors[id][0] for id in (*doomed, plan)]}
    assert all(word in held(admin, "ann") for word in words) and len(doomed) == 2
    assert scanner.find(secrets, only=["milvus"])["doomed"]
    peanuts = [m.id for m in admin.iter_memories(user_id="ann") if "peanuts" in m.text]
    untouched = sealed_vectors(wiring, subject, peanuts)

    erasure = admin.erase(scope="session", user_id="ann", session_id="secret", reference="s-1", wait=False)
    assert (
        erasure.status == "hidden"
        and "Timbuktu" not in admin.recall("Where do I live?", user_id="ann").context
    )
    assert admin.session_state(user_id="ann", session_id="secret") == {}
    erasure = admin.erase(scope="session", user_id="ann", session_id="secret", reference="s-1")

    assert [word for word in words if word in held(admin, "ann")] == []
    assert verify_certificate(erasure.certificate, admin.signing_key()).shredded_at is None
    assert all(receipt.count for receipt in erasure.receipts if receipt.sink in ("postgres", "archive"))
    assert wiring.archive.ids(subject.id) == []
    assert scanner.find(secrets, only=["milvus"]) == {"doomed": set()}
    assert untouched.keys() <= wiring.vector_index.versions(wiring.spaces.active().id, subject.id).keys()
    # Another session holds the dog up. The plan keeps its other version, and no old value becomes true again.
    dog = [memory for memory in admin.iter_memories(user_id="ann") if "Biscuit" in memory.text]
    assert {memory.session_id for memory in dog} == {"two"} and any(memory.fact for memory in dog)
    history = [(version.action, version.value, version.status) for version in admin.history(plan)]
    assert history == [("created", "basic", "superseded"), ("redacted", None, "superseded")]
    assert "I am allergic to peanuts" in texts(admin, "ann") and "I play the oboe" in texts(admin, "bob")
    stack.settle()
    assert admin.reconcile(user_id="ann", dry_run=True).differences == 0
    assert untouched and sealed_vectors(wiring, subject, peanuts) == untouched

    assert (
        send_late(wiring, admin, subject, before, session_id="secret", text="It was on its way") == "erased"
    )
    assert send_late(wiring, admin, subject, before, session_id="two", text="So was this") == "applied"
    assert say("secret", "I live in Timbuktu", time=YESTERDAY).status == "erased"
    assert say("secret", key="plan", value="gold").version == 3
    assert_replay_agrees(admin, "ann", "bob")


def test_an_agents_writes_go_for_one_user_or_for_all(wiring, admin, connect, subject_of):
    good, bad, officer = connect("good"), connect("bad"), connect("officer", "compliance")
    for user in ("ann", "bob", "cat"):
        good.remember(user_id=user, key="colour", value="green")
        bad.remember("I work at Scamcorp", user_id=user)
        bad.remember("A private Scamcorp note", user_id=user, visibility="agent")
        bad.remember(user_id=user, key="tier", value="Scamcorp")
        good.remember(user_id=user, key="tier", value="silver")
    colour = good.memories(user_id="bob", key="colour").memories[0].id
    bad.update(colour, metadata={"by": "Scamcorp"})
    before = datetime.now(UTC)

    assert officer.erase(scope="agent", agent_id="bad", user_id="ann").certificate.subjects == 1
    assert ["Scamcorp" in held(admin, user) for user in ("ann", "bob", "cat")] == [False, True, True]
    assert officer.erase(scope="agent", agent_id="bad").certificate.subjects == 3

    for user in ("ann", "bob", "cat"):
        assert "Scamcorp" not in held(admin, user)
        assert {(m.key, m.value) for m in good.iter_memories(user_id=user)} == {
            ("colour", "green"),
            ("tier", "silver"),
        }
    good.remember("The agent never wrote to Dan", user_id="dan")
    assert send_late(wiring, bad, subject_of("dan"), before, text="Still in its buffer") == "erased"
    assert bad.remember("Mended, it may write again", user_id="ann").status == "applied"
    assert_replay_agrees(admin, "ann", "bob")


def test_a_memory_goes_by_request_or_by_delete_and_both_are_in_the_ledger(
    stack, wiring, admin, connect, tenant, subject_of, eventually
):
    agent, ledger = connect("agent"), wiring.keyring.ledger
    private = agent.remember("I live in Timbuktu", user_id="ann", visibility="agent")
    fleeting = agent.remember("The walrus parcel waits at the door", user_id="ann", ttl=0.2).memory_id
    kept = agent.remember(user_id="ann", key="plan", value="basic").memory_id
    subject = subject_of("ann")
    eventually(lambda: wiring.archive.ids(subject.id) == [fleeting])

    with pytest.raises(VersionConflict):
        agent.delete(kept, expected_version=5)
    agent.delete(fleeting)
    erasure = connect("officer", "compliance").erase(scope="memory", memory_id=private.memory_id)

    assert erasure.certificate.scope == "memory" and len(private.memories) == 2
    for memory in private.memories:
        with pytest.raises(NotFound):
            agent.get(memory.id)
    eventually(lambda: list(admin.erasures(open=True)) == [])
    assert wiring.archive.ids(subject.id) == []
    assert "Timbuktu" not in held(admin, "ann") and "walrus" not in held(admin, "ann")
    entered = {(each.memory_id, each.operator) for each in ledger.entries() if each.tenant == tenant}
    assert entered == {(fleeting, "agent"), (private.memory_id, "officer")}
    assert agent.get(kept).value == "basic"
    assert_replay_agrees(admin, "ann")


def test_a_tenant_goes_whole_and_no_other_is_touched(
    stack, wiring, scanner, admin, connect, tenant, subject_of, eventually
):
    agent, neighbour = connect("agent"), connect("agent", tenant=f"other-{tenant}")
    agent.send([{"user_id": f"user-{n}", "text": f"Note {n}"} for n in range(5)], wait=True)
    admin.remember("We open at nine", visibility="tenant")
    neighbour.remember("Same id, other tenant", user_id="user-0")
    subjects = [subject_of(user) for user in (None, *(f"user-{n}" for n in range(5)))]
    keys = {"keys": [key_of(wiring, subject) for subject in subjects]}
    stack.settle()
    first = admin.erase(user_id="user-0", wait=False)

    erasure = admin.erase(scope="tenant", tenant=tenant)

    assert erasure.certificate.subjects == 6
    eventually(lambda: admin.erasure(first.id).status == "purged")
    assert not any(each.hex().encode() in wiring.settings.keyring_path.read_bytes() for each in keys["keys"])
    for subject in subjects:
        assert_gone(wiring, subject.id)
    with pytest.raises(NotAuthenticated):
        agent.recall("note", user_id="user-1")
    assert admin.remember("An old chat", user_id="never seen", time=YESTERDAY).status == "erased"
    assert admin.remember("A new start", user_id="user-1").status == "applied"
    assert texts(neighbour, "user-0") == {"Same id, other tenant"}
    assert admin.verify().ok
