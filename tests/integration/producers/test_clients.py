from concurrent.futures import ThreadPoolExecutor

import pytest

from mnemolog import (
    InvalidRequest,
    NotAuthenticated,
    NotFound,
    NotPermitted,
    ServiceUnavailable,
    VersionConflict,
)


def test_a_memory_from_its_first_write_to_its_deletion(connect, user):
    memory = connect()
    first = memory.remember("The parcel is in Leipzig", user_id=user, key="parcel", value="Leipzig")
    assert (first.status, first.version) == ("applied", 1)
    id = first.memory_id
    found = memory.recall("Where is the parcel?", user_id=user)
    assert found.memories[0].id == id and "Leipzig" in found.context
    assert [outcome.status for outcome in memory.feedback(found.id, used=[id])] == ["applied"]

    assert memory.update(id, value="Halle", expected_version=1).version == 2
    with pytest.raises(VersionConflict):
        memory.update(id, value="Jena", expected_version=1)
    assert memory.remember(user_id=user, key="parcel", value="Jena", expected_version=1).status == "conflict"
    assert [version.value for version in memory.history(id)] == ["Leipzig", "Halle"]
    assert memory.get(id, known_at=memory.get(id).created_at).value == "Leipzig"

    memory.delete(id)
    with pytest.raises(NotFound):
        memory.get(id)


def test_a_batch_keeps_its_order_across_pages_and_rejects_a_bad_event_alone(connect, user, monkeypatch):
    monkeypatch.setattr("mnemolog.producers.http.calls.memories.PAGE_SIZE", 5)
    memory, user = connect(), f"{user} /%&李"
    events = [{"id": f"e{n}", "user_id": user, "key": f"k/{n}", "value": n} for n in range(12)]
    events.insert(3, {"id": "bad", "user_id": user})
    statuses = [outcome.status for outcome in memory.send(events, wait=True)]
    assert statuses == ["applied"] * 3 + ["rejected"] + ["applied"] * 9
    assert [found.value for found in memory.iter_memories(user_id=user, key_prefix="k/")] == list(range(12))
    assert [outcome.version for outcome in memory.outcomes(["e0", "e11"], user_id=user)] == [1, 1]
    page = memory.memories(user_id=user, filters={"value": {"$gte": 10}})
    assert [found.value for found in page.memories] == [10, 11]


def test_task_state_and_passing_state(connect, user):
    memory, session = connect(), {"user_id": user, "session_id": "s"}
    assert memory.state("cart", user_id=user) is None
    assert memory.set_state("cart", ["tea"], user_id=user, expected_version=0).version == 1
    with pytest.raises(VersionConflict):
        memory.set_state("cart", [], user_id=user, expected_version=0)
    assert memory.state("cart", user_id=user).value == ["tea"]
    taken = memory.set_state("cart", ["rye"], user_id=user)
    with pytest.raises(VersionConflict):
        memory.delete_state("cart", user_id=user, expected_version=1)
    assert memory.delete_state("cart", user_id=user, expected_version=taken.version)
    memory.set_state("cart", [], user_id=user, expected_version=0)
    assert [memory.delete_state("cart", user_id=user) for _ in range(2)] == [True, False]

    memory.set_session_state({"mood": "calm"}, **session)
    assert memory.session_state(**session) == {"mood": "calm"}
    memory.end_session(**session)
    assert memory.session_state(**session) == {}


def test_a_callers_own_mistakes_are_typed_errors_even_in_fail_open_mode(connect, keys, user):
    with pytest.raises(NotAuthenticated):
        connect(key="mnemo_unknown", fail_open=True).recall("tea", user_id=user)
    with pytest.raises(NotPermitted):
        connect(key=keys["reader"], fail_open=True).remember("I like tea", user_id=user)
    with pytest.raises(InvalidRequest, match="filters"):
        connect(fail_open=True).recall("tea", user_id=user, filters={"colour": "red"})


def test_a_change_whose_answer_is_lost_is_retried_and_takes_effect_once(connect, relay, user):
    memory = connect(relay.url)
    relay.answers_to_lose = 1
    id = memory.remember(user_id=user, key="step", value="a", expected_version=0).memory_id
    relay.answers_to_lose = 1
    assert memory.update(id, value="b", expected_version=1).version == 2
    assert [version.value for version in memory.history(id)] == ["a", "b"]
    relay.answers_to_lose = 1
    memory.delete(id)
    assert relay.statuses == [200] * 5 + [204] * 2


def test_in_fail_open_mode_the_agent_goes_on_and_has_its_memory_back_after(connect, relay, user, eventually):
    memory = connect(relay.url, fail_open=True, timeout=0.4)
    connect().remember("My locker code is on the fridge", user_id=user)
    relay.flowing.clear()
    without = memory.recall("locker code", user_id=user)
    assert (without.memories, without.context, without.degraded) == ([], "", ["service"])
    assert memory.remember("I like tea", user_id=user).status == "unconfirmed"
    with pytest.raises(ServiceUnavailable):
        connect(relay.url, timeout=0.2).recall("locker code", user_id=user)
    relay.flowing.set()
    eventually(lambda: "fridge" in memory.recall("locker code", user_id=user).context)


def test_the_cache_saves_the_body_and_never_gives_a_stale_memory(connect, client, relay, user):
    memory = connect(relay.url, cache=10)
    id = client.remember(user_id=user, key="plan", value="basic").memory_id
    assert memory.get(id) == memory.get(id) and relay.statuses == [200, 304]
    client.remember(user_id=user, key="plan", value="basic")
    assert memory.get(id).reinforcements == 1
    client.update(id, value="gold")
    assert memory.get(id).value == "gold"
    client.delete(id)
    with pytest.raises(NotFound):
        memory.get(id)


def test_no_update_is_lost_when_two_threads_append_to_one_memory(client, user):
    id = client.remember(user_id=user, key="list", value=[]).memory_id
    tries = []

    def append(item):
        def change(memory):
            tries.append(item)
            return {"value": [*memory.value, item]}

        client.modify(id, change)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda start: [append(start + n) for n in range(50)], (0, 50)))
    final = client.get(id)
    assert (sorted(final.value), final.version) == (list(range(100)), 101)
    assert len(tries) > 100, "the threads never met, so this showed nothing"
