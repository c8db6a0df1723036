"""Walks the application's own routes with every role, so that a new one cannot go unguarded."""

import re
from types import SimpleNamespace

import pytest
from fastapi.routing import iter_route_contexts

from mnemolog.schemas.access import ABILITIES
from mnemolog.service.app import create_app
from tests.integration.tenancy import Tenant
from tests.unit.producers.test_spans import export, span

NO_KEY = {"/", "/healthz", "/readyz", "/openapi.json", "/docs", "/docs/", "/docs/{name}"}
NO_KEY |= {"/console", "/console/{name:path}"}
OWN_CHECK = {"/mcp"}  # each of its tools calls one of the routes
OPERATORS = {"/metrics"}
# All that a reader and a writer may call. Any other route must be beyond both.
READING = """
    GET /metrics, GET /v1/me, GET /v1/status, GET /v1/signing-key, POST /v1/recall, GET /v1/memories,
    GET /v1/memories/{id}, GET /v1/memories/{id}/history, GET /v1/state, GET /v1/session-state,
    GET /v1/overviews, GET /v1/archive, GET /v1/profile, GET /v1/sessions, GET /v1/moments
"""
WRITING = """
    POST /v1/events, POST /v1/outcomes, POST /v1/leases, POST /v1/feedback, PATCH /v1/memories/{id},
    DELETE /v1/memories/{id}, PUT /v1/state, DELETE /v1/state, PUT /v1/session-state,
    DELETE /v1/session-state, POST /v1/sessions/end, POST /v1/traces
"""
# Compliance never writes: these are its only calls that are not a GET.
COMPLIANCE_POSTS = {
    "/v1/erasures",
    "/v1/mentions",
    "/v1/checkpoints",
    "/v1/verify",
    "/v1/verify/heads",
    "/v1/recall",
}

APP = create_app(SimpleNamespace(stores=SimpleNamespace(keyring=None)))


def abilities_in(dependant):
    for one in dependant.dependencies:
        if (name := getattr(one.call, "__name__", "")).startswith("may_"):
            yield name.removeprefix("may_")
        yield from abilities_in(one)


ROUTES = {
    (method, route.path): set(abilities_in(route.dependant)) if getattr(route, "dependant", None) else set()
    for route in iter_route_contexts(APP.routes)
    for method in (route.methods or {"POST"}) - {"HEAD"}
}
KEYED = {route: needs for route, needs in ROUTES.items() if route[1] not in NO_KEY | OWN_CHECK}


def listed(text):
    return {tuple(route.split()) for route in text.split(",")}


def filled(path, id="0" * 32):
    return re.sub(r"\{[\w:]+\}", id, path)


@pytest.fixture(scope="module")
def tenant(stack):
    with Tenant(stack) as tenant:
        yield tenant


def test_every_route_names_the_ability_that_it_needs():
    def open_to(role):
        return {route for route, needs in KEYED.items() if needs <= ABILITIES[role]}

    assert [route for route, needs in KEYED.items() if not needs] == []
    assert open_to("reader") == listed(READING)
    assert open_to("writer") == listed(READING) | listed(WRITING)
    assert {path for method, path in open_to("compliance") if method != "GET"} == COMPLIANCE_POSTS


def test_every_route_refuses_every_role_that_lacks_it_and_no_other(tenant):
    keys = {role: tenant.key(role, role=role) for role in ABILITIES}
    for (method, path), needs in ROUTES.items():
        if path in NO_KEY:
            assert tenant.call(None, method, filled(path)).status_code != 401, path
            continue
        for key in (None, "mnemo_" + "0" * 16 + "_" + "0" * 48):
            assert tenant.call(key, method, filled(path), json={}).status_code == 401, (method, path)
        for role, key in keys.items() if path not in OWN_CHECK else ():
            # A body and a query that no route takes, so that a permitted call does little.
            answer = tenant.call(key, method, filled(path), json=[], params={"limit": "x"})
            refused = "This needs a key with the role" in answer.text
            assert refused == (not needs <= ABILITIES[role]), (method, path, role, answer.text)
            assert answer.status_code == 403 if refused else answer.status_code < 500, (method, path, role)


def test_no_route_takes_a_limited_key_or_another_tenants_to_another_user(stack, tenant):
    memory = tenant.admin.remember(
        "The code is marzipan", user_id="bob", key="state/k", session_id="s", id="e"
    )
    recall = tenant.admin.recall("code", user_id="bob", timeout=20)
    limited = tenant.key("phone", user_id="alice")
    # A field of a request that is not here fails the test: add a value that points at Bob.
    about_bob = {"user_id": "bob", "user_ids": ["bob"], "session_id": "s", "key": "k", "query": "code"}
    about_bob |= {"ids": ["e"], "value": 1, "state": {}, "recall_id": recall.id, "text": "Hi"}
    about_bob["events"] = [{"user_id": "bob", "text": "I live in Oslo"}]
    document = APP.openapi()

    def request(method, path):
        operation = document["paths"][path][method.lower()]
        asked = [p for p in operation.get("parameters", ()) if p["in"] == "query"]
        names = [p["name"] for p in asked if p["required"] or p["name"] == "user_id"]
        options = {"params": {name: about_bob[name] for name in names}}
        if path == "/v1/traces":
            options["json"] = export(span("a", 1, [("user", "I live in Oslo")], []))
        elif body := operation.get("requestBody"):
            model = body["content"]["application/json"]["schema"]["$ref"].split("/")[-1]
            schema = document["components"]["schemas"][model]
            names = {*schema.get("required", ["text"]), *{"user_id"} & schema["properties"].keys()}
            options["json"] = {name: about_bob[name] for name in names}
        return options

    walked = 0
    with Tenant(stack) as stranger:
        for (method, path), needs in KEYED.items():
            if not needs <= ABILITIES["writer"] or path in OPERATORS:
                continue
            options, url = request(method, path), filled(path, memory.memory_id)
            if url == path and not options["params"] and "json" not in options:
                continue
            walked += 1
            answer, by_id = tenant.call(limited, method, url, **options), url != path or "feedback" in path
            if path == "/v1/events":
                assert answer.json()["results"][0]["status"] == "rejected"
            elif path == "/v1/traces":
                assert answer.json()["partialSuccess"]["rejectedSpans"] == "1"
            else:
                assert answer.status_code == (404 if by_id else 403), (method, path, answer.text)
            answer = stranger.call(stranger.admin_key, method, url, **options)
            assert "marzipan" not in answer.text
            assert answer.status_code == 404 or not by_id, (method, path)
    assert walked >= 18
    assert [(m.id, m.version) for m in tenant.admin.iter_memories(user_id="bob")] == [(memory.memory_id, 1)]


def test_a_limited_key_has_its_own_user_and_the_tenants_defaults(tenant):
    tenant.admin.remember("Shipping is free over 50 euros", visibility="tenant")
    phone = tenant.agent("phone", user_id="carol")
    assert (phone.me().user_id, phone.me().one_user) == ("carol", True)
    assert phone.remember("My shipping address is in Oslo", user_id="carol").status == "applied"
    assert {m.user_id for m in phone.recall("shipping", user_id="carol", timeout=20).memories} == {
        "carol",
        None,
    }
