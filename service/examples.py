"""The body that /docs fills in for each route. Each is valid, and a dry run where its route has one."""

from typing import Any

_ID = "5d1c0b7e9a3f4c2d8e6b1a0f7c9d3e42"
_SESSION = {"user_id": "alice", "session_id": "s-1"}
_REPAIR = {"user_id": "alice", "dry_run": True}

BODIES: dict[str, dict[str, Any]] = {
    "POST /v1/events": {"events": [{"id": "e-17", "text": "I live in Shanghai", **_SESSION}], "wait": True},
    "POST /v1/outcomes": {"user_id": "alice", "ids": ["e-17"]},
    "POST /v1/leases": {"user_ids": ["alice"]},
    "POST /v1/recall": {"user_id": "alice", "query": "Where does she live?"},
    "POST /v1/feedback": {"recall_id": _ID, "reply": "You live in Shanghai."},
    "POST /v1/evaluations": {
        "questions": [{"user_id": "alice", "query": "Where does she live?", "expected": ["e-17"]}]
    },
    "PATCH /v1/memories/{id}": {"text": "I live in Berlin"},
    "PUT /v1/state": {"user_id": "alice", "key": "cart", "value": {"items": 2}},
    "PUT /v1/session-state": {**_SESSION, "state": {"mood": "impatient"}},
    "POST /v1/sessions/end": _SESSION,
    "POST /v1/mentions": {"terms": ["Bob Smith"]},
    "POST /v1/erasures": {"scope": "user", "user_id": "alice", "dry_run": True},
    "POST /v1/imports": {"user_id": "bob", "id": _ID, "lines": []},
    "PUT /v1/sinks/{name}": {"public_key": "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo="},
    "POST /v1/checkpoints": {"accept_damage": False},
    "POST /v1/verify": {"user_id": "alice"},
    "POST /v1/verify/heads": {"tenant": "default", "heads": []},
    "POST /v1/replay": _REPAIR,
    "POST /v1/reconcile": _REPAIR,
    "POST /v1/reperceive": _REPAIR,
    "POST /v1/savepoints": {"name": "before-import"},
    "POST /v1/rollbacks": {"user_id": "alice", "since": "2026-03-01T09:00:00+08:00", "dry_run": True},
    "POST /v1/keys": {"agent": "support", "role": "reader"},
    "POST /v1/keys/{id}/rotate": {"keep_old": True},
    "PUT /v1/policy": {"guard": {"quarantine": True}},
}
