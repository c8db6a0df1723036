"""The feed of changes, pushed."""

import asyncio
import json
from contextlib import ExitStack, aclosing, closing

import httpx
import pytest

from mnemolog import AsyncClient, NotAuthenticated, NotPermitted
from mnemolog.service.limits import MAX_STREAMS
from tests.integration.tenancy import Tenant


@pytest.fixture
def tenant(stack):
    with Tenant(stack) as tenant:
        yield tenant


def test_changes_are_pushed_and_a_stream_resumes_without_erased_text(stack, tenant):
    admin = tenant.admin
    admin.remember(user_id="bob", key="boat", value="dinghy")
    with closing(admin.follow()) as changes:
        first = next(changes)
        admin.remember(user_id="ann", key="code", value="marzipan")
        pushed = next(change for change in changes if change.subject != first.subject)
        assert (first.memory.value, pushed.memory.value) == ("dinghy", "marzipan")
        admin.erase(user_id="ann")
        assert next(change for change in changes if change.type == "erased").subject == pushed.subject
    admin.remember(user_id="bob", key="boat", value="ketch")

    headers = {"authorization": f"Bearer {tenant.admin_key}", "accept": "text/event-stream"}
    headers["last-event-id"] = first.cursor
    with httpx.stream("GET", f"{stack.url}/v1/changes?cursor=0", headers=headers, timeout=30) as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        lines = []
        for line in answer.iter_lines():
            lines.append(line)
            if "ketch" in line:
                break
    sent = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    assert [change["type"] for change in sent] == ["erased", "memory"] and "marzipan" not in "".join(lines)
    assert [line[4:] for line in lines if line.startswith("id: ")] == [change["cursor"] for change in sent]
    assert any(entry.op == "changes" for entry in admin.audit(user_id="bob", kind="read"))


def test_a_stream_ends_when_its_key_is_revoked(stack, tenant):
    key = tenant.admin.create_key("copier", role="compliance")
    tenant.admin.remember(user_id="bob", key="boat", value="dinghy")

    async def follow():
        async with AsyncClient(stack.url, key.key) as client, aclosing(client.follow()) as changes:
            assert (await anext(changes)).memory.value == "dinghy"
            tenant.admin.revoke_key(key.id)
            tenant.admin.remember(user_id="bob", key="boat", value="ketch")
            async for change in changes:
                assert change.memory.value == "dinghy"

    with pytest.raises(NotAuthenticated, match="revoked"):
        asyncio.run(follow())
    with pytest.raises(NotPermitted):
        next(tenant.agent("writer").follow())


def test_a_tenants_streams_are_limited_and_leave_its_other_calls_free(stack, tenant, eventually):
    headers = {"authorization": f"Bearer {tenant.admin_key}", "accept": "text/event-stream"}
    limits = httpx.Limits(max_connections=None)
    with httpx.Client(base_url=stack.url, headers=headers, limits=limits, timeout=30) as http:
        with ExitStack() as streams:
            opened = 0
            # Each process of the service counts its own.
            while (answer := streams.enter_context(http.stream("GET", "/v1/changes"))).status_code == 200:
                opened += 1
                assert opened <= MAX_STREAMS * 8
            assert answer.status_code == 429 and opened >= MAX_STREAMS
            assert tenant.admin.remember(user_id="bob", key="boat", value="dinghy").status == "applied"

        def opens():
            with http.stream("GET", "/v1/changes") as answer:
                return answer.status_code == 200

        eventually(opens)
