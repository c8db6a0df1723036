"""OTLP, from the real SDK and exporter and as JSON."""

import json
import time

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.integration.tenancy import Tenant
from tests.unit.producers.test_spans import export, messages, span

TALK = [
    ("user", "I live in Oslo"),
    ("assistant", "The fjord must be near"),
    ("user", "我对花生过敏"),
    ("assistant", "No peanuts for you, then"),
]


@pytest.fixture(scope="module")
def tenant(stack):
    with Tenant(stack) as tenant:
        yield tenant


def post(tenant, user, *spans, key=None):
    answer = tenant.call(key or tenant.admin_key, "POST", "/v1/traces", json=export(*spans, user_id=user))
    assert answer.status_code == 200, answer.text
    return answer.json()


def logged(tenant, user):
    """A user's events are decided in order, so all before a waited one are in the log."""
    tenant.admin.remember(user_id=user, key="mark", value=1)
    lines = map(json.loads, tenant.admin.export(user_id=user).splitlines())
    events = [line["event"] for line in lines if line["type"] == "event" and line.get("event")]
    return [(event["role"], event["text"]) for event in events if "role" in event]


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_the_real_exporter_stores_each_turn_once(stack, tenant, user, compression):
    headers = {"Authorization": f"Bearer {tenant.key('traced')}"}
    provider = TracerProvider(shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{stack.url}/v1/traces", headers=headers, compression=compression)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
    tracer = provider.get_tracer("test")
    for end in (1, 3):
        with tracer.start_as_current_span("request", attributes={"user.id": user, "session.id": "s"}):
            said = {"input": [("system", "Be brief"), *TALK[:end]], "output": [TALK[end]]}
            named = {f"gen_ai.{side}.messages": json.dumps(messages(turns)) for side, turns in said.items()}
            tracer.start_span("chat", attributes=named).end()
        assert provider.force_flush()
    provider.shutdown()
    assert logged(tenant, user) == TALK
    assert [session.session_id for session in tenant.admin.sessions(user_id=user)] == ["s"]


def test_late_and_repeated_spans_add_nothing_and_what_is_said_again_counts(tenant, user):
    first, second = span("a", 1, TALK[:1], TALK[1:2]), span("b", 2, TALK[:3], TALK[3:])
    moves = [("user", "I live in Rome"), TALK[0]]
    for given in (second, first, second, span("c", 3, moves[:1], []), span("d", 4, moves[1:], [])):
        assert post(tenant, user, given) == {}
    assert logged(tenant, user) == TALK + moves
    assert [m.value for m in tenant.admin.iter_memories(user_id=user) if m.value in ("Oslo", "Rome")] == [
        "Oslo"
    ]


def test_history_brings_back_nothing_that_was_deleted_or_erased(tenant, user):
    post(tenant, user, span("a", 1, TALK[:1], TALK[1:2]))
    assert logged(tenant, user) == TALK[:2]
    [reply] = [m for m in tenant.admin.iter_memories(user_id=user) if m.text == TALK[1][1]]
    tenant.admin.delete(reply.id)
    post(tenant, user, span("b", 2, TALK[:3], TALK[3:]))
    assert logged(tenant, user) == [TALK[0], *TALK[2:]]

    tenant.admin.erase(user_id=user)
    late = post(tenant, user, span("b", 2, TALK[:3], TALK[3:]))
    assert "erased" in late["partialSuccess"]["errorMessage"]
    post(tenant, user, span("c", time.time() + 1 - 1_770_000_000, [*TALK, ("user", "I keep bees now")], []))
    assert logged(tenant, user) == [("user", "I keep bees now")]


def test_a_bad_span_is_rejected_alone_and_a_limited_key_names_its_user(tenant, user):
    good, cut = span("a", 1, TALK[:1], []), span("b", 2, [], [], {"gen_ai.input.messages": '[{"role": "us'})
    nameless = post(tenant, "", good, span("c", 3, [], []))["partialSuccess"]
    assert nameless["rejectedSpans"] == "1" and "user.id" in nameless["errorMessage"]
    answer = post(tenant, "", good, cut, key=tenant.key("phone", user_id=user))["partialSuccess"]
    assert answer["rejectedSpans"] == "1" and "cut short" in answer["errorMessage"]
    assert logged(tenant, user) == TALK[:1]
    assert tenant.call(tenant.admin_key, "POST", "/v1/traces", json={"resourceSpans": [1]}).status_code == 422
