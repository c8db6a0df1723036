"""What is done through one of the service's processes holds at once in the other."""

import signal
import uuid
from contextlib import ExitStack

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from mnemolog.infra.stack.processes import identify, wait_gone


def pid_behind(stack, client):
    port = client.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")[1]
    for process in psutil.Process(stack.pid("service")).children():
        if any(
            each.raddr and each.raddr.port == port and each.laddr.port == client.base_url.port
            for each in process.net_connections()
        ):
            return process.pid
    raise AssertionError("no process of the service has the connection")


@pytest.fixture
def connect(stack):
    """Gives a lasting connection to each process, by pid, with the admin key of a new tenant."""
    headers = {"Authorization": f"Bearer {stack.key(f'processes-{uuid.uuid4().hex[:12]}', 'main', 'admin')}"}
    options = {"base_url": stack.url, "headers": headers, "timeout": 60, "trust_env": False, "verify": False}

    def connect():
        found = {}
        # Other tests' idle connections count too, so one process may get the first few.
        for _ in range(40):
            client = opened.enter_context(httpx.Client(**options, limits=httpx.Limits(keepalive_expiry=60)))
            found.setdefault(pid_behind(stack, client), client)
            if len(found) == 2:
                break
        return found

    with ExitStack() as opened:
        yield connect


def ok(answer):
    return answer.raise_for_status().json()


def write(client, **event):
    [outcome] = ok(client.post("/v1/events", json={"events": [event], "wait": True, "timeout": 50}))[
        "results"
    ]
    assert outcome["status"] == "applied"
    return outcome


def recalled(client, user):
    answer = ok(client.post("/v1/recall", json={"user_id": user, "query": "kettle", "timeout": 20}))
    return [memory["text"] for memory in answer["memories"]]


def test_a_write_a_deletion_and_an_erasure_are_seen_by_the_next_read(connect, user):
    one, other = connect().values()
    session = {"user_id": user, "session_id": "s"}
    for colour in ("blue", "red", "green"):
        first = write(one, user_id=user, key="kettle", text="The kettle is old")
        assert recalled(other, user) == ["The kettle is old"]
        one.delete(f"/v1/memories/{first['memory_id']}").raise_for_status()
        assert recalled(other, user) == []
        write(other, user_id=user, key="colour", text=f"The kettle is {colour}")
        ok(other.put("/v1/session-state", json={**session, "state": {"mood": colour}}))
        assert recalled(one, user) == recalled(other, user) == [f"The kettle is {colour}"]

        ok(one.post("/v1/erasures", json={"scope": "user", "user_id": user, "reference": colour}))
        assert ok(other.get("/v1/session-state", params=session))["state"] == {}
        assert recalled(other, user) == []
        one, other = other, one


def test_a_key_that_is_revoked_or_erased_with_its_tenant_is_refused(connect):
    one, other = connect().values()
    revoked, erased = (ok(one.post("/v1/keys", json={"agent": "a", "role": "reader"})) for _ in range(2))

    def status(key):
        return other.get("/v1/me", headers={"Authorization": f"Bearer {key['key']}"}).status_code

    assert status(revoked) == 200
    one.delete(f"/v1/keys/{revoked['id']}").raise_for_status()
    assert (status(revoked), status(erased)) == (401, 200)
    tenant = ok(one.get("/v1/me"))["tenant"]
    ok(one.post("/v1/erasures", json={"scope": "tenant", "tenant": tenant, "reference": "all"}))
    assert status(erased) == 401


def test_a_new_limit_holds_for_all_processes_together(connect, user):
    one, other = connect().values()
    ok(one.put("/v1/policy", json={"limits": {"events_per_second": 1}}))
    batch = {"events": [{"user_id": user, "text": "hi"}] * 100}
    assert [each.post("/v1/events", json=batch).status_code for each in (other, one, other)] == [
        200,
        429,
        429,
    ]


def test_metrics_count_all_processes_and_outlast_one_that_is_replaced(stack, connect, eventually):
    def counted(client):
        text = client.get("/metrics", headers={"Authorization": f"Bearer {stack.api_key}"}).text
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        calls = (
            s for s in samples if s.name.endswith("request_seconds_count") and s.labels["route"] == "/v1/me"
        )
        return sum(sample.value for sample in calls)

    (_, one), (doomed, other) = connect().items()
    before, first = counted(one), stack.pid("service")
    for client in (one, other, other):
        ok(client.get("/v1/me"))
    eventually(lambda: counted(one) == counted(other) == before + 3)

    process = identify(doomed)
    process.send(signal.SIGKILL)
    assert wait_gone([process], 30) and counted(one) == before + 3
    assert doomed not in eventually(lambda: len(found := connect()) == 2 and found, 120)
    assert stack.pid("service") == first
