"""Keys, what ingest refuses by itself, visibility, and limits."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest

from mnemolog import InvalidRequest, NotAuthenticated, NotFound, NotPermitted
from mnemolog.schemas.envelope import entry, pack
from mnemolog.schemas.event import Event
from mnemolog.schemas.lease import Lease
from tests.integration.tenancy import Tenant, shown


@pytest.fixture(scope="module")
def tenant(stack):
    with Tenant(stack) as tenant:
        yield tenant


def produce(tenant, lease, **fields):
    """Straight onto Kafka, past every check of the service's and the SDK's."""
    event, kafka = Event(**fields), tenant.wiring.stores.kafka
    [packed] = pack(lease, [entry(event.encode(), datetime.now(UTC))])
    kafka.publish(kafka.topics.events, [packed.record])
    return event.id


def lease_of(tenant, key, user):
    """As the service would grant it, had it checked nothing."""
    keyring = tenant.wiring.keyring
    [subject] = keyring.subjects.ensure(tenant.name, [user])
    return Lease.grant(subject, keyring.credentials.authenticate(key).id, "lease")


def causes(tenant):
    return [letter.cause for letter in tenant.admin.dead_letters()]


def test_a_key_is_listed_rotated_and_revoked_with_its_producers(stack, tenant, user, eventually):
    old = tenant.admin.create_key("billing", trust="verified", groups=["finance"], user_id=user)
    leased = tenant.call(old.key, "POST", "/v1/leases", json={"user_ids": [user]}).json()["leases"][0]
    before = produce(tenant, Lease(**leased), user_id=user, key="a", value=1)
    new = tenant.admin.rotate_key(old.id)
    after = produce(tenant, Lease(**leased), user_id=user, key="b", value=1)

    rights = {"agent", "role", "trust", "groups", "user_id"}
    assert new.model_dump(include=rights) == old.model_dump(include=rights)
    with pytest.raises(NotAuthenticated, match="revoked"):
        tenant.client(old.key).me()
    assert tenant.client(new.key).outcomes([before], user_id=user, wait=True)[0].status == "applied"
    eventually(lambda: "revoked" in causes(tenant))
    [refused] = tenant.admin.outcomes([after], user_id=user)
    assert refused.status == "rejected" and "revoked" in refused.reason
    assert [memory.key for memory in tenant.admin.iter_memories(user_id=user)] == ["a"]
    keys = tenant.admin.keys()
    listed = {key.id: key for key in keys}
    assert (listed[old.id].revoked_at is not None, listed[new.id].revoked_at) == (True, None)
    assert new.key not in tenant.call(tenant.admin_key, "GET", "/v1/keys").text
    with Tenant(stack) as stranger, pytest.raises(NotFound):
        stranger.admin.revoke_key(new.id)


def test_keys_by_command(tenant, user):
    rights = ("--agent", "sensor", "--trust", "tool", "--group", "a", "--group", "b", "--user", user)
    key = tenant.cli("keys", "create", "--tenant", tenant.name, *rights).strip()
    new = json.loads(tenant.cli("keys", "rotate", key, "--keep-old", "--json"))
    old = tenant.client(key).me()
    tenant.cli("keys", "revoke", old.id)
    assert (
        (old.trust, old.groups, old.user_id)
        == (new["trust"], new["groups"], user)
        == ("tool", ["a", "b"], user)
    )
    assert tenant.call(key, "GET", "/v1/me").status_code == 401
    assert new["id"] in tenant.cli("keys", "list", "--tenant", tenant.name)


def test_no_key_makes_one_above_itself(tenant):
    modest = tenant.agent("deputy", role="admin", trust="user")
    assert modest.create_key("x", role="admin").trust == "user"
    with pytest.raises(NotPermitted):
        modest.create_key("x", trust="verified")
    with pytest.raises(NotPermitted):
        modest.rotate_key(tenant.admin.me().id)
    for rights in ({"agent": "mnemolog"}, {"agent": "x", "role": "admin", "user_id": "alice"}):
        with pytest.raises(InvalidRequest):
            tenant.admin.create_key(**rights)


def test_ingest_refuses_what_a_key_may_not_do(tenant, user, eventually):
    writer, said = tenant.key("writer"), {"text": "I live in Oslo"}
    claimed = produce(tenant, lease_of(tenant, writer, user), user_id=user, source="verified", **said)
    for_all = produce(tenant, lease_of(tenant, writer, None), visibility="tenant", **said)
    for key in (tenant.key("reader", role="reader"), tenant.key("phone", user_id="another")):
        produce(tenant, lease_of(tenant, key, user), user_id=user, **said)

    for id, whose, cause in ((claimed, user, "source"), (for_all, None, "visibility")):
        [outcome] = tenant.admin.outcomes([id], user_id=whose, wait=True)
        assert (outcome.status, outcome.reason.split(":")[0]) == ("rejected", cause)
    eventually(lambda: causes(tenant).count("not_permitted") == 2)
    assert list(tenant.admin.iter_memories(user_id=user)) == []


@pytest.mark.parametrize(
    "audience", [{"visibility": "agent"}, {"visibility": "shared", "shared_with": ["care"]}]
)
def test_what_an_agent_may_not_see_shows_nowhere(stack, tenant, user, audience, eventually):
    owner, other = tenant.agent("owner"), tenant.agent("other", groups=["sales"])
    talk = {"user_id": user, "session_id": "s"}
    owner.remember("We talked about the clinic visit", **talk)
    hidden = [
        owner.remember("The clinic found zoster on my arm", id="private", **talk, **audience),
        owner.remember("I live in Zostertown", **talk, **audience),
        owner.remember(key="diagnosis", value="zoster one", **talk, **audience),
        owner.remember(key="diagnosis", value="zoster two", **talk, **audience),
    ]
    # Enough turns that the context sums up the earlier ones.
    owner.send(
        [{"text": f"The clinic visit took {n} hours in room {n}", **talk} for n in range(2, 7)], wait=True
    )
    stack.settle()
    now = datetime.now(UTC)
    asked = [
        ("clinic visit", {}),  # its neighbours are hits
        ("what did I just say?", {"session_id": "s"}),
        ("clinic", {"session_id": "s", "level": "L1"}),
        ("shingles rash", {"top_k": 50}),  # by vector alone
        ("diagnosis", {"include_superseded": True}),
        ("diagnosis", {"as_of": now, "known_at": now}),
        ("diagnosis", {"cache": False, "explain": True}),
    ]
    for query, options in asked:
        # The owner first, so that every cache holds what the others must not get.
        assert "zoster" in shown(owner, user, query, **options).lower(), query
        for client in (other, tenant.admin):
            assert "zoster" not in shown(client, user, query, **options).lower(), query
    member = tenant.agent("nurse", role="reader", groups=["care"])
    assert ("zoster" in shown(member, user, "diagnosis")) == ("shared_with" in audience)

    assert "zoster" not in repr(list(other.iter_memories(user_id=user))).lower()
    for id in {touched.id for outcome in hidden for touched in outcome.memories}:
        for call in (other.get, other.history, other.delete, lambda id: other.update(id, text="x")):
            with pytest.raises(NotFound):
                call(id)
    # Conflict answers, outcomes and merges.
    swap = other.remember(key="diagnosis", value="x", expected_version=9, **talk, **audience)
    assert (swap.status in ("conflict", "rejected"), swap.memory_id, swap.version) == (True, None, None)
    assert other.outcomes(["private"], user_id=user)[0].memories == []
    for repeat in ({}, audience):
        same = other.remember("I live in Zostertown", **talk, **repeat)
        assert {touched.action for touched in same.memories} == {"created"}
    assert owner.get(hidden[1].memory_id).reinforcements == 0


def test_overviews_hold_nothing_private(stack, user, eventually):
    with Tenant(stack) as tenant:
        tenant.admin.set_policy({"upkeep": {"consolidation": {"details": 2, "delay": 0.1}}})
        owner, other = tenant.key("owner"), tenant.key("other")
        events = [
            {"user_id": user, "text": f"Rachel and I {did} on day {n}", "visibility": visibility}
            for did, visibility in (("treated zoster", "agent"), ("went sailing", "user"))
            for n in range(4)
        ]
        tenant.client(owner).send(events, wait=True)

        def overviews(key):
            return tenant.call(key, "GET", "/v1/overviews", params={"user_id": user}).text

        eventually(lambda: "zoster" in overviews(owner) and "sailing" in overviews(other))
        assert "zoster" not in overviews(other)
        assert all(m.intent != "~overview" for m in tenant.client(owner).iter_memories(user_id=user))


def test_an_oversized_body_is_refused_unread(stack, tenant):
    connection = http.client.HTTPConnection(urlsplit(stack.url).netloc, timeout=10)
    headers = {"Authorization": f"Bearer {tenant.admin_key}", "Content-Length": str(2**31)}
    connection.request("POST", "/v1/events", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()
    chunks = (b" " * 2**20 for _ in range(17))
    assert tenant.call(tenant.admin_key, "POST", "/v1/events", content=chunks).status_code == 413


def test_each_limit_names_its_cause(tenant, user):
    def post(**options):
        return tenant.call(tenant.admin_key, "POST", "/v1/events", **options)

    many, deep = post(json={"events": [{}] * 1001}), post(content=b"[" * 100_000)
    assert (many.status_code, "1000" in many.text, deep.status_code, "nested" in deep.text) == (422, True) * 2
    nested = json.loads("[" * 40 + "]" * 40)
    events = [{"text": "x" * 200_001}, {"key": "k", "value": nested}, {"text": "I live in Oslo"}]
    long, deep, fine = post(json={"events": [{"user_id": user, **one} for one in events]}).json()["results"]
    assert ("200000" in long["reason"], "32 levels" in deep["reason"], fine["status"] != "rejected") == (
        True,
    ) * 3


def test_what_is_past_a_limit_is_refused_with_its_cause(tenant, user):
    def refusal(method, path, body):
        answer = tenant.call(tenant.admin_key, method, path, json=body)
        assert answer.status_code == 422
        return answer.json()["detail"]

    crowded = {f"f{number}": 0 for number in range(100_000)}
    assert "100,000 fields" in refusal("POST", "/v1/recall", crowded)
    answer = tenant.call(tenant.admin_key, "POST", "/v1/events", json={"events": [crowded]})
    assert "100,000 fields" in answer.json()["results"][0]["reason"]
    state = {"user_id": user, "session_id": "s", "state": {"notes": "x" * 600_000}}
    assert "the limit is 524288" in refusal("PUT", "/v1/session-state", state)
    assert "NUL" in refusal("PUT", "/v1/policy", {"perception": {"vocabulary": {"a\0b": ["c"]}}})


def test_one_tenants_flood_is_refused_and_anothers_calls_are_not(stack, tenant, user):
    with Tenant(stack) as loud, ThreadPoolExecutor(16) as pool:
        loud.admin.set_policy({"limits": {"requests_per_second": 2, "events_per_second": 1}})
        batch = {"events": [{"user_id": user, "key": "k", "value": n} for n in range(8)]}
        first, second = (loud.call(loud.admin_key, "POST", "/v1/events", json=batch) for _ in range(2))
        assert (first.status_code, second.status_code, "events" in second.json()["detail"]) == (
            200,
            429,
            True,
        )

        flood = [pool.submit(loud.call, loud.admin_key, "GET", "/v1/me") for _ in range(200)]
        assert {tenant.call(tenant.admin_key, "GET", "/v1/me").status_code for _ in range(30)} == {200}
        refused = [answer for future in flood if (answer := future.result()).status_code == 429]
        assert len(refused) > 100
        assert {answer.headers["Retry-After"] for answer in refused} == {"1"}
