"""A caller's slips are named before anything is sent, and are never passed over."""

import io
import json

import pytest
from typer.testing import CliRunner

from mnemolog import Client, InvalidRequest, Mem0Memory, read_events
from mnemolog.cli.app import create_app


def test_numbers_that_would_be_changed_on_the_way_are_refused(server, connect):
    client = connect()
    with pytest.raises(InvalidRequest, match="ttl"):
        client.set_state("k", 1, user_id="a", ttl=float("nan"))
    with pytest.raises(InvalidRequest, match="NaN"):
        client.set_session_state({"mood": float("nan")}, user_id="a", session_id="s")
    with pytest.raises(InvalidRequest, match="expected_version"):
        client.update("m", text="new", expected_version="3")
    assert server.seen == []


def test_a_bad_query_is_named(server, connect):
    with pytest.raises(InvalidRequest, match=r"^query: "):
        connect().recall(None, user_id="a")


def test_no_user_lists_the_tenants_own_memories(server, connect):
    server.script((200, {"memories": []}))
    connect().memories(user_id=None)
    connect().memories(user_id="a")
    assert [seen.query for seen in server.seen] == [{"visibility": "tenant"}, {"user_id": "a"}]


@pytest.mark.parametrize("filters", [{"tag": {"nin": "red"}}, {"AND": {"tag": "red"}}, {"OR": ["red"]}])
def test_a_misshapen_filter_of_mem0s_is_refused(server, filters):
    with pytest.raises(InvalidRequest, match="filters"):
        Mem0Memory(Client(server.url, "key")).search("what?", user_id="a", filters=filters)


def test_a_file_that_is_open_as_text_says_how_to_open_it():
    with pytest.raises(InvalidRequest, match='"rb"'):
        list(read_events(io.StringIO("text\nhello"), user_id="a"))


def test_midnight_in_the_evening_is_not_read_as_noon():
    table, bad = "text,time\na,2026年3月14日 晚上11点\nb,2026年3月14日 晚上12点\n", []
    [event] = read_events(io.BytesIO(table.encode()), user_id="a", timezone="UTC", on_bad_row=bad.append)
    assert event.time.hour == 23 and "24-hour" in bad[0].cause


def test_an_export_over_an_old_file_is_the_owners_alone(server, tmp_path):
    lines = f"{json.dumps({'user_id': 'a'})}\n{json.dumps({'type': 'end'})}\n".encode()
    server.script((200, lines))
    output = tmp_path / "a.jsonl"
    output.touch()
    output.chmod(0o644)
    environ = {"MNEMOLOG_URL": server.url, "MNEMOLOG_API_KEY": "key"}
    CliRunner().invoke(create_app(), ["export", "--user", "a", "--output", str(output)], env=environ)
    assert (output.read_bytes(), output.stat().st_mode & 0o777) == (lines, 0o600)
