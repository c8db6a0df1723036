"""From a record of a company's own topic to events."""

import json
from types import SimpleNamespace

import pytest

from mnemolog import BadRow
from mnemolog.producers.kafka.feed import RecordReader
from tests.unit.producers.test_mappings import trace

CLOUD = {"specversion": "1.0", "id": "1", "source": "shop", "type": "order.shipped", "subject": "kai"}


def read(value, offset=0, headers=None, key=None, **options):
    raw = value if isinstance(value, bytes | None) else json.dumps(value).encode()
    parts = {"topic": "t", "partition": 0, "offset": offset, "timestamp": (1, 1770091506000)}
    parts |= {"value": raw, "headers": headers, "key": key}
    message = SimpleNamespace(**{name: lambda part=part: part for name, part in parts.items()})
    found = RecordReader(**options).read(message)
    return [one.cause if isinstance(one, BadRow) else one.event.given() for one in found]


def test_a_record_gives_the_same_event_each_time_and_the_next_record_another():
    said = {"user_id": "kai", "text": "yes"}
    [event] = read(said)
    assert read(said) == [event] and event["time"] == "2026-02-03T04:05:06Z"
    assert len({one["id"] for one in [event, *read([said, said], offset=1)]}) == 3
    assert read(said | {"id": "own"})[0]["id"] == "own"


def test_a_cloud_event_is_known_by_its_source_and_id_in_either_binding():
    headers = [(f"ce_{name}", value.encode()) for name, value in CLOUD.items()]
    [event] = read(CLOUD | {"data": {"text": "Shipped"}})
    assert (event["user_id"], event["text"]) == ("kai", "Shipped")
    assert read(b"Shipped", offset=7, headers=headers) == [event]
    assert read(CLOUD | {"source": "depot", "data": "Shipped"})[0]["id"] != event["id"]


def test_a_mapping_sees_a_cloud_events_attributes_and_its_data(tmp_path):
    (tmp_path / "map").write_text('[event]\nuser_id = "subject"\nkey = "data.order"\nvalue = "type"')
    [event] = read(CLOUD | {"data": {"order": 12}}, map=tmp_path / "map")
    assert (event["user_id"], event["key"], event["value"]) == ("kai", "12", "order.shipped")


def test_a_mapping_finds_a_records_key_and_headers_in_its_parent(tmp_path):
    path = tmp_path / "map"
    path.write_text('[event]\nuser_id = "parent().key"\nsession_id = "parent().headers.call"\ntext = "note"')
    [event] = read({"note": "Shipped"}, key="王".encode(), headers=[("call", b"c-1"), ("x", None)], map=path)
    assert (event["user_id"], event["session_id"]) == ("王", "c-1")
    assert "no user_id" in read({"note": "Shipped"}, key=b"\0\0\0\7", map=path)[0]


def test_a_schema_registrys_framing_is_taken_off_json():
    said = b'{"user_id": "kai", "text": "yes"}'
    assert read(b"\0\0\0\1\xff" + said) == read(said)
    assert "Avro" in read(b"\0\0\0\0\1\6kai")[0]


def test_a_trace_gives_only_the_turns_that_it_adds():
    asked = [("user", "Hi"), ("assistant", "Hello"), ("user", "I sail")]
    assert [event["text"] for event in read(trace("t", 1, asked, "Nice"))] == ["I sail", "Nice"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"\x00\xff secret", "UTF-8"),
        (b"secret", "not valid JSON"),
        ({"note": "secret"}, "--map"),
        ({"text": "secret"}, "--user"),
        ({"specversion": "1.0", "data": "secret"}, "lacks id"),
    ],
)
def test_a_bad_record_names_its_cause_and_a_tombstone_is_skipped(value, cause):
    [told] = read(value)
    assert cause in told and "secret" not in told
    assert read(None) == []
