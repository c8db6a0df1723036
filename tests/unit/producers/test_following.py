import json

import pytest

from mnemolog import InvalidRequest, NotAuthenticated, ServiceUnavailable, SetupRequired
from mnemolog.producers.http.following import Follower

REVOKED = b'event: problem\ndata: {"type": "urn:mnemolog:problem:not-authenticated", "detail": "revoked"}\n\n'


def event(cursor):
    change = json.dumps({"type": "erased", "subject": "王", "cursor": cursor}, ensure_ascii=False)
    return f"id: {cursor}\ndata: {change}\n\n".encode()


def stream(*parts):
    return 200, b"".join(parts), {"content-type": "text/event-stream; charset=utf-8"}


def test_events_may_be_cut_anywhere():
    follower, whole = Follower(None, 1, 0), event("1") + b": ping\n\n" + event("2")
    read = [change for byte in whole for change in follower.read(bytes([byte]))]
    assert [(change.subject, change.cursor) for change in read] == [("王", "1"), ("王", "2")]


def test_it_goes_on_after_the_last_whole_event_until_its_key_is_revoked(server, connect, monkeypatch):
    monkeypatch.setattr("mnemolog.producers.http.following.backoff", lambda failures: 0)
    outage = server.problem(503, "unavailable")
    server.script(stream(event("8"), event("9")[:-9]), "drop", outage, stream(event("9")), stream(REVOKED))
    with pytest.raises(NotAuthenticated, match="revoked"):
        list(connect(retries=0).follow("7"))
    assert [seen.headers["last-event-id"] for seen in server.seen] == ["7", "8", "8", "8", "9"]


@pytest.mark.parametrize(
    ("step", "cursor", "error"),
    [
        ("drop", None, ServiceUnavailable),
        ((200, {}), None, SetupRequired),
        ("drop", "1\r\nx", InvalidRequest),
    ],
)
def test_a_first_connection_fails_as_any_call_does(server, connect, step, cursor, error):
    server.script(step)
    with pytest.raises(error):
        list(connect().follow(cursor))
