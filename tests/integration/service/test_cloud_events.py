import json
from urllib.parse import quote

import httpx
import pytest

from mnemolog import Client


@pytest.fixture(scope="module")
def post(stack):
    def post(content, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["authorization"] = f"Bearer {stack.api_key}"
        body = content if isinstance(content, bytes) else json.dumps(content)
        return httpx.post(f"{stack.url}/v1/events?wait=true", content=body, headers=headers, timeout=30)

    return post


def cloud(id, user, data, type="com.example.said"):
    return {"specversion": "1.0", "id": id, "source": "/crm", "type": type, "subject": user, "data": data}


def test_all_three_modes_write_events(stack, post, user):
    user += " 王"
    keyed = cloud("a", user, {"key": "tier", "value": "gold"}, "com.example.state_change")
    post(keyed | {"time": "2025-05-01T00:00:00Z"}, content_type="application/cloudevents+json; charset=utf-8")
    batch = [cloud("b", user, {"colour": "red"}), cloud("c", user, "The kiln cracked in March")]
    answer = post(batch, content_type="application/cloudevents-batch+json").json()
    assert [(r["id"], r["status"]) for r in answer["results"]] == [
        ("/crm#b", "rejected"),
        ("/crm#c", "applied"),
    ]
    attributes = {"ce_specversion": "1.0", "ce_id": "d", "ce_source": "/x", "ce_type": "t"}
    post("窑炉三月份裂了一条缝".encode(), content_type="text/plain", ce_subject=quote(user), **attributes)

    found = {m.event_id[-1]: m for m in Client(stack.url, stack.api_key).memories(user_id=user).memories}
    assert (found["a"].value, found["a"].type, found["a"].time.year) == ("gold", "state_change", 2025)
    assert (found["c"].text, found["d"].text) == ("The kiln cracked in March", "窑炉三月份裂了一条缝")


def test_two_sources_may_count_from_one_and_what_was_stored_under_its_bare_id_is_a_repeat(stack, post, user):
    client = Client(stack.url, stack.api_key)
    # As release 0.1.0 stored the first of these CloudEvents.
    before = client.remember(id="1", user_id=user, key="step", value="a")
    steps = [("/crm", "1", "a"), ("/shop", "1", "b"), ("/crm", "2", "c"), ("/shop", "2", "d")]
    batch = [
        cloud(id, user, {"key": "step", "value": value}) | {"source": source} for source, id, value in steps
    ]
    first, again = (post(batch, content_type="application/cloudevents-batch+json").json() for _ in range(2))
    assert first == again and [result["version"] for result in first["results"]] == [1, 2, 3, 4]
    assert [version.value for version in client.history(before.memory_id)] == list("abcd")
    assert client.get(before.memory_id).reinforcements == 0


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b"{", "not JSON"), ([], "specversion"), ({"specversion": "1.0", "id": "a"}, "source")],
)
def test_what_is_no_cloud_event_is_refused_with_the_cause(post, body, cause):
    answer = post(body, content_type="application/cloudevents+json")
    assert answer.status_code == 422 and cause in answer.json()["detail"]
