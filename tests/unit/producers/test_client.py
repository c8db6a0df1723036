import asyncio
import json
import logging
from datetime import datetime, timedelta, timezone

import pytest

import mnemolog
from mnemolog import AsyncClient, Client, InvalidRequest, RateLimited, ServiceUnavailable

NOW = "2026-03-01T09:00:00Z"
MEMORY = {
    **dict.fromkeys(["id", "user_id", "agent_id", "event_id", "type", "kind", "text"], "m"),
    **dict.fromkeys(["status", "visibility", "source"], "a value of a later release"),
    **dict.fromkeys(["version", "confidence", "importance", "urgency"], 1),
    **dict.fromkeys(["time", "created_at", "updated_at"], NOW),
    "sources": [],
    "entities": [],
    "metadata": {},
    "a_later_field": 1,
}


def test_a_retried_write_keeps_its_id(server, connect):
    server.script("drop", server.problem(503, "service-unavailable"), server.applied)
    outcome = connect().remember("hello", user_id="a")
    assert outcome.status == "applied"
    assert [seen.body["events"][0]["id"] for seen in server.seen] == [outcome.id] * 3


def test_a_retried_change_keeps_its_idempotency_key_and_the_next_has_another(server, connect):
    server.script("drop", (200, MEMORY))
    client = connect()
    client.update("m", value=None, expected_version=3)
    client.update("m", text="new")
    first, again, other = server.seen
    assert (first.body, first.headers["if-match"]) == ({"value": None}, '"3"')
    assert first.headers["idempotency-key"] == again.headers["idempotency-key"]
    assert first.headers["idempotency-key"] != other.headers["idempotency-key"]


def test_a_retried_erasure_keeps_its_reference_and_is_followed_until_purged(server, connect):
    erasure = {"id": "e", "scope": "user", "requested_at": NOW}
    server.script("drop", (200, erasure | {"status": "hidden"}), (200, erasure | {"status": "purged"}))
    assert connect().erase(user_id="a").status == "purged"
    assert server.seen[0].body["reference"] == server.seen[1].body["reference"] is not None
    assert server.seen[2].path == "/v1/erasures/e"


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (422, "invalid-request", "InvalidRequest"),
        (401, "not-authenticated", "NotAuthenticated"),
        (403, "not-permitted", "NotPermitted"),
        (404, "not-found", "NotFound"),
        (412, "version-conflict", "VersionConflict"),
        (503, "setup-required", "SetupRequired"),
        (403, "a-later-code", "NotPermitted"),
    ],
)
def test_a_problem_is_a_typed_error_and_is_not_retried(server, connect, status, code, kind):
    server.script(server.problem(status, code))
    with pytest.raises(getattr(mnemolog, kind), match=f"because of {code}"):
        connect().get("m")
    assert len(server.seen) == 1


def test_a_wrong_url_is_not_mistaken_for_missing_state(server, connect):
    server.script((404, b"<html>nothing at ?user_id=alice</html>"))
    with pytest.raises(mnemolog.SetupRequired, match="URL") as raised:
        connect().state("k", user_id="alice")
    assert "alice" not in str(raised.value)


def test_retry_after_is_waited_for_if_it_fits_the_timeout(server, monkeypatch):
    pauses = []
    monkeypatch.setattr("mnemolog.producers.http.client.time.sleep", pauses.append)
    limited = [server.problem(429, "rate-limited", **{"retry-after": seconds}) for seconds in (3, 120)]
    server.script(*limited)
    with pytest.raises(RateLimited) as raised, Client(server.url, "key") as client:
        client.status()
    assert (pauses, raised.value.retry_after) == ([3.0], 120.0)


@pytest.mark.parametrize("fault", ["hang", "trickle", "drop", (200, b"<html>"), (502, b"")])
def test_a_broken_service_raises_or_in_fail_open_mode_is_done_without(server, connect, fault, caplog):
    server.script(fault)
    with pytest.raises(ServiceUnavailable):
        connect(timeout=0.05).recall("where?", user_id="alice")
    client = connect(timeout=0.05, fail_open=True)
    recalled = client.recall("where?", user_id="alice")
    assert (recalled.memories, recalled.context, recalled.degraded) == ([], "", ["service"])
    assert client.feedback(recalled.id, reply="hi") == []
    assert client.remember("hi", user_id="alice").status == "unconfirmed"
    assert "going on without" in caplog.text
    with pytest.raises(ServiceUnavailable):
        client.erase(user_id="alice")


def test_fail_open_does_not_hide_the_callers_mistakes(server, connect):
    server.script(server.problem(401, "not-authenticated"))
    client = connect(fail_open=True)
    with pytest.raises(mnemolog.NotAuthenticated):
        client.recall("where?", user_id="a")
    with pytest.raises(InvalidRequest, match="user_id"):
        client.remember("for nobody")


def test_send_splits_by_count_and_rejects_a_bad_event_alone(server, connect):
    server.script(server.applied)
    events = [{"id": f"e{n}", "user_id": "a", "text": "x"} for n in range(1500)]
    events[7]["text"], events[1200] = "\ud83d", None
    outcomes = connect().send(iter(events))
    assert [n for n, outcome in enumerate(outcomes) if outcome.status == "rejected"] == [7, 1200]
    assert [outcome.id for outcome in outcomes] == [event and event["id"] for event in events]
    assert [len(seen.body["events"]) for seen in server.seen] == [999, 499]


def test_send_splits_by_bytes_and_again_for_a_stricter_proxy(server, connect):
    server.script(lambda seen: (413, b"") if seen.size > 3_000_000 else server.applied(seen))
    outcomes = connect().send([{"user_id": "a", "key": "k", "value": "x" * 400_000}] * 14)
    assert [outcome.status for outcome in outcomes] == ["applied"] * 14
    assert max(seen.size for seen in server.seen) < 5_000_000


def test_fail_open_send_pays_for_an_outage_once(server, connect):
    outcomes = connect(fail_open=True, retries=0).send([{"user_id": "a", "text": "x"}] * 2001)
    assert ({outcome.status for outcome in outcomes}, len(outcomes)) == ({"unconfirmed"}, 2001)
    assert len(server.seen) == 1


def test_the_cache_always_asks_and_forgets_what_is_gone(server, connect):
    found = (200, MEMORY, {"etag": '"1"'})
    server.script(found, (304, b""), server.problem(404, "not-found"), found)
    client = connect(cache=10)
    client.get("m").metadata["changed by"] = "the caller"
    assert client.get("m").metadata == {}
    with pytest.raises(mnemolog.NotFound):
        client.get("m")
    client.get("m")
    assert [seen.headers.get("if-none-match") for seen in server.seen] == [None, '"1"', '"1"', None]


def test_pages_are_followed_and_odd_ids_stay_text_and_out_of_logs(server, connect, caplog):
    caplog.set_level(logging.DEBUG)
    server.script((200, {"memories": [], "next_cursor": "c"}), (200, {"memories": [MEMORY]}))
    user, when = "alice&key=%+ 李/#", datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=8)))
    found = connect().iter_memories(user_id=user, as_of=when, filters={"time": {"$gte": when}})
    assert [memory.id for memory in found] == ["m"]
    query = server.seen[1].query
    assert (query["user_id"], query["cursor"], query["as_of"]) == (user, "c", "2026-01-01T00:00:00+08:00")
    assert json.loads(query["filters"]) == {"time": {"$gte": query["as_of"]}}
    assert "alice" not in caplog.text


@pytest.mark.parametrize("id", ["", "..", None, "a\nb"])
def test_an_id_cannot_name_another_route(server, connect, id):
    with pytest.raises(InvalidRequest):
        connect().delete(id)
    assert server.seen == []


def test_an_async_client_outlives_its_event_loop(server):
    server.script(server.applied)
    client = AsyncClient(server.url, "key", retries=0)
    assert [asyncio.run(client.remember("x", user_id="a")).status for _ in range(2)] == ["applied"] * 2
