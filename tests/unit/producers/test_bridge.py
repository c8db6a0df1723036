"""A slip in a request on the bridge never widens an erasure."""

import pytest

from mnemolog import InvalidRequest
from mnemolog.producers.kafka.bridge import request_in


@pytest.mark.parametrize(
    "slip",
    [
        *({name: "a"} for name in ("sessionId", "Session_ID", "session-id", "sesion_id", "session_ids")),
        *({name: "a"} for name in ("session", "conversation_id", "agentId", "memoryIds", "Scope")),
        *({name: True} for name in ("dryRun", "dry-run", "dry_run ", "preview")),
        {"filter": {"session_id": "a"}},
        {"options": [{"dry_run": True}]},
        {"tenant": "another"},
    ],
)
def test_a_near_miss_of_a_known_field_is_rejected(slip):
    with pytest.raises(InvalidRequest, match=r"looks like|tenant"):
        request_in({"user_id": "u", **slip}, "acme")


def test_the_companys_own_fields_are_ignored_and_a_dry_run_is_passed_on():
    own = {"reference": "r", "raised_by": "desk", "user_agent": "x", "score": "1", "source": {"app": "web"}}
    fields = {"user_id": "u", "dry_run": True, "tenant": "acme", "session_id": None, "sessionId": None}
    assert request_in(own | fields, "acme") == {"user_id": "u", "dry_run": True}
