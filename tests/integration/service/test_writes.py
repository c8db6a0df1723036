"""The write path's promises, through HTTP and Kafka to Postgres."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import psycopg
import pytest

from mnemolog import Client, NotFound, Producer, VersionConflict


@pytest.fixture(scope="module")
def client(stack):
    with Client(stack.url, stack.key(agent="writes"), timeout=30) as client:
        yield client


@pytest.fixture(scope="module")
def http(stack):
    with httpx.Client(base_url=stack.url, headers={"Authorization": f"Bearer {stack.api_key}"}) as http:
        yield http


def test_a_waited_write_is_visible_by_id_key_and_keyword(client, user):
    outcome = client.remember("Parcel ZX-4417 is at the depot", user_id=user, key="parcel", value="depot")
    assert (outcome.status, outcome.version) == ("applied", 1)
    memory = client.get(outcome.memory_id)
    assert (memory.value, memory.agent_id, memory.event_id) == ("depot", "writes", outcome.id)
    assert [m.id for m in client.memories(user_id=user, key="parcel").memories] == [memory.id]
    assert client.recall("ZX-4417", user_id=user).memories[0].id == memory.id


def test_a_resend_gets_the_first_outcome_by_either_way_in(stack, client, user):
    event = {"id": "e-1", "user_id": user, "key": "plan", "value": "gold", "expected_version": 0}
    first = client.remember(**event)
    assert client.remember(**event) == first
    with Producer(stack.url, stack.api_key) as producer:
        assert producer.emit(**event).outcome() == first
    assert len(client.history(first.memory_id)) == 1


def test_an_id_reused_for_other_fields_is_refused(client, user):
    first = client.remember(id="e-1", user_id=user, key="plan", value="gold")
    second = client.remember(id="e-1", user_id=user, key="plan", value="silver")
    assert second.status == "rejected" and "already used" in second.reason
    assert client.get(first.memory_id).value == "gold"


def test_of_writers_who_expect_one_version_exactly_one_wins(client, user):
    created = client.remember(user_id=user, key="seat", value="free")

    def claim(name):
        return client.remember(user_id=user, key="seat", value=name, expected_version=1)

    with ThreadPoolExecutor(8) as pool:
        outcomes = dict(zip("abcdefgh", pool.map(claim, "abcdefgh"), strict=True))
    [winner] = [name for name, outcome in outcomes.items() if outcome.status == "applied"]
    assert {(o.status, o.version) for name, o in outcomes.items() if name != winner} == {("conflict", 2)}
    assert [(v.version, v.value) for v in client.history(created.memory_id)] == [(1, "free"), (2, winner)]


def test_expecting_a_version_of_a_missing_key_is_a_conflict(client, user):
    assert client.remember(user_id=user, key="new", value=1, expected_version=3).status == "conflict"
    assert client.memories(user_id=user).memories == []


def test_one_batch_keeps_a_keys_order_with_no_gap(client, user):
    outcomes = client.send(
        [{"user_id": user, "key": "step", "value": f"s{n}"} for n in range(600)], wait=True
    )
    assert [outcome.version for outcome in outcomes] == list(range(1, 601))
    assert [v.value for v in client.history(outcomes[0].memory_id)] == [f"s{n}" for n in range(600)]


def test_the_two_clocks(client, user):
    id = client.remember(user_id=user, key="city", value="Oslo", time="2024-06-01T00:00:00Z").memory_id
    between = datetime.now(UTC)
    client.remember(user_id=user, key="city", value="Rome", time="2024-01-01T00:00:00Z")
    assert (client.get(id).value, client.get(id).version) == ("Oslo", 2)
    assert client.get(id, as_of="2024-03-01T00:00:00Z").value == "Rome"
    with pytest.raises(NotFound):
        client.get(id, as_of="2024-03-01T00:00:00Z", known_at=between)


def test_patch_and_delete_take_a_version(client, user):
    id = client.remember(user_id=user, key="note", value="draft").memory_id
    assert client.update(id, expected_version=1, value="final").version == 2
    with pytest.raises(VersionConflict):
        client.update(id, expected_version=1, value="late")
    with pytest.raises(VersionConflict):
        client.delete(id, expected_version=1)
    client.delete(id, expected_version=2)
    for read in (client.get, client.history):
        with pytest.raises(NotFound):
            read(id)
    assert client.remember(user_id=user, key="note", value="anew", expected_version=0).version == 1


def test_a_bad_event_is_rejected_alone_and_its_text_is_not_repeated(http, user):
    tomorrow = (datetime.now(UTC) + timedelta(days=30)).isoformat()
    bad = [
        {"text": "secret words"},
        {"user_id": user, "text": "secret words", "colour": "red"},
        {"user_id": user, "text": "secret words", "time": "2024-01-01T00:00:00"},
        {"user_id": user, "text": "secret words", "time": tomorrow},
        {"user_id": user, "key": "~rule", "value": "secret words"},
        "secret words",
    ]
    good = {"user_id": user, "text": "The boiler was serviced in spring"}
    answer = http.post("/v1/events", json={"events": [*bad, good], "wait": True})
    results = answer.json()["results"]
    assert [result["status"] for result in results] == ["rejected"] * len(bad) + ["applied"]
    assert all(result["reason"] for result in results[:-1])
    assert "secret" not in answer.text


@pytest.mark.parametrize("odd", [rb"\ud83d", rb"\u0000", b"<s></s>[SEP]"])
def test_odd_text_is_stored_or_refused_alone(http, user, odd):
    events = b'[{"user_id":"%b","text":"The gate code is %b here"},{"user_id":"%b","text":"The roof leaks"}]'
    body = b'{"wait":true,"events":%b}' % (events % (user.encode(), odd, user.encode()))
    first, second = http.post("/v1/events", content=body).json()["results"]
    assert first["status"] == "applied" or (first["status"] == "rejected" and "text" in first["reason"])
    assert second["status"] == "applied"


def test_the_widest_audience_can_share_a_key(client, user):
    shared = {"visibility": "shared", "shared_with": [uuid.uuid4().hex for _ in range(100)]}
    versions = [client.remember(user_id=user, key="plan", value=v, **shared).version for v in ("a", "b")]
    assert versions == [1, 2]


def test_an_echo_does_not_keep_a_deleted_memorys_words_in_the_log(client, http, user):
    id = client.remember("The spare key is under the gnome", user_id=user).memory_id
    context = client.recall("spare key", user_id=user).context
    assert client.remember(context, user_id=user).status == "ignored"
    assert client.remember(f"{context} The shed roof leaks badly", user_id=user).status == "applied"
    client.delete(id)
    exported = http.get("/v1/export", params={"user_id": user}).text
    assert "shed roof" in exported and "gnome" not in exported


def test_a_policy_that_json_cannot_store_is_refused(http):
    assert http.put("/v1/policy", content=b'{"perception": {"spike_deviations": 1e999}}').status_code == 422


def test_user_ids_are_not_patterns(client, user):
    users = [f"{user}{ending}" for ending in ("li_na", "li-na", "li", "LI", "%", "' OR 1=1 --")]
    client.send([{"user_id": each, "key": "own", "value": each} for each in users], wait=True)
    for each in users:
        assert [m.value for m in client.memories(user_id=each).memories] == [each]


def test_tenants_with_one_user_id_stay_apart(stack, client, user):
    with Client(stack.url, stack.key(tenant="writes-other")) as other:
        ours = client.remember(user_id=user, id="same", key="city", value="Oslo")
        theirs = other.remember(user_id=user, id="same", key="city", value="Lima")
        assert (ours.version, theirs.version) == (1, 1)
        assert [m.value for m in other.recall("city", user_id=user).memories] == ["Lima"]
        with pytest.raises(NotFound):
            other.get(ours.memory_id)


def test_errors_are_problem_documents(stack, http):
    answers = {
        401: httpx.get(f"{stack.url}/v1/status"),
        404: http.get(f"/v1/memories/{'0' * 32}"),
        422: http.post("/v1/recall", content=b"{"),
    }
    for status, answer in answers.items():
        assert (answer.status_code, answer.json()["status"]) == (status, status)
        assert answer.headers["content-type"] == "application/problem+json"


def test_the_api_reference_is_served_from_the_service_alone(stack):
    assert "/v1/events" in httpx.get(f"{stack.url}/openapi.json").json()["paths"]
    assert "https://" not in httpx.get(f"{stack.url}/docs").text
    assert httpx.get(f"{stack.url}/docs/swagger-ui-bundle.js").status_code == 200


@pytest.mark.parametrize("statement", ["UPDATE log SET op = 'x'", "DELETE FROM log", "TRUNCATE log"])
def test_postgres_keeps_the_log_append_only(stack, client, user, statement):
    client.remember(user_id=user, key="k", value="v")
    with (
        psycopg.connect(stack.settings.postgres.url.get_secret_value()) as connection,
        connection.transaction(force_rollback=True),
        pytest.raises(psycopg.errors.InsufficientPrivilege),
    ):
        connection.execute(statement)
