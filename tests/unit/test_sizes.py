"""What is within the stated limits is stored, at a cost that grows with its size. The rest is refused."""

import io
import json

import msgspec
import orjson
import pytest

from mnemolog import InvalidRequest, read_events
from mnemolog.memory.commands.patch import PatchMemory
from mnemolog.producers.http.calls import exports
from mnemolog.producers.importers import json_rows
from mnemolog.producers.importers import text as text_file
from mnemolog.schemas import portability
from mnemolog.schemas.envelope import entry, pack
from mnemolog.schemas.event import Event
from mnemolog.schemas.fields import MAX_ENCODED_BYTES, MAX_EVENT_BYTES, MAX_TEXT_CHARS
from mnemolog.schemas.lease import Lease
from mnemolog.schemas.sealing import Subject
from tests.unit.memory.in_process import START, Memories

ORDERS = " ".join(f"Order {number} has shipped." for number in range(1000, 1400))
HEADER = (
    b'{"format":"mnemolog.export","version":1,"id":"%b","tenant":"t","user_id":"u","exported_at":0}\n'
    % (b"0" * 32)
)


def stored_bytes(text, **fields):
    return len(msgspec.json.encode(Memories().say(text, **fields).changes))


@pytest.mark.parametrize("text", [ORDERS, "All work and no play. " * 3_000], ids=["facts", "repeats"])
@pytest.mark.parametrize(
    "large",
    [{"metadata": {"page": "x" * 60_000, "n": 1}}, {"entities": [f"{n:x<500}" for n in range(100)]}],
    ids=["metadata", "entities"],
)
def test_large_fields_are_not_stored_again_for_each_piece(text, large):
    count = len(Memories().say(text).changes)
    assert count > 50
    assert stored_bytes(text, **large) - stored_bytes(text) < 3 * 60_000 + 1_200 * count


def test_a_memory_without_the_long_fields_keeps_the_short_and_names_the_one_with_all():
    metadata = {"page": "x" * 70_000, "channel": "web"}
    decision = Memories().say(ORDERS, metadata=metadata)
    first, *others = (change.record for change in decision.changes)
    assert (first, first.metadata, first.metadata_in) == (decision.main, metadata, None)
    assert all((one.metadata, one.metadata_in) == ({"channel": "web"}, first.id) for one in others)


@pytest.mark.parametrize(
    ("text", "size"), [("I live in Oslo. Order 5821 has shipped.", 10_000), (ORDERS, 900)]
)
def test_metadata_that_is_short_or_seldom_copied_is_whole_in_every_memory(text, size):
    metadata = {"page": "x" * size}
    records = [change.record for change in Memories().say(text, metadata=metadata).changes]
    assert len(records) > 2
    assert all((one.metadata, one.metadata_in) == (metadata, None) for one in records)


def test_the_longest_text_fits_in_chinese_too_and_the_largest_event_fits_kafka():
    text = "记" * MAX_TEXT_CHARS
    assert PatchMemory(id="p", memory_id="0" * 32, patch={"text": text}).encode()
    encoded = Event(user_id="u", text=text, metadata={"x": "x" * (MAX_ENCODED_BYTES - 600_200)}).encode()
    lease = Lease.grant(Subject("0" * 32, "t" * 64, "u", bytes(32)), "c" * 64, "l" * 64)
    assert len(next(pack(lease, [entry(encoded, START)])).record.value) < 990_000
    for fields, limit in (({"text": text}, MAX_ENCODED_BYTES), ({"text": "a"}, MAX_EVENT_BYTES)):
        with pytest.raises(InvalidRequest, match=f"the limit is {limit}"):
            Event(user_id="u", metadata={"x": "x" * MAX_EVENT_BYTES}, **fields).encode()


@pytest.mark.parametrize(
    "text", ["a line\n" * 36_000, "记" * 250_000, "🙂" * 190_000], ids=["en", "zh", "emoji"]
)
@pytest.mark.parametrize("named", [{}, {"id": "call-7"}])
def test_a_row_that_is_too_long_for_one_event_is_read_as_several(text, named):
    row = json.dumps({"user_id": "u", "role": "tool", "content": text} | named).encode()
    events = list(read_events(io.BytesIO(row)))
    assert "".join(event.text for event in events) == text
    assert {event.role for event in events} == {"tool"}
    assert len({event.id for event in events}) == len(events) > 1
    assert events == list(read_events(io.BytesIO(row)))
    assert not named or [event.id for event in events[:2]] == ["call-7", "call-7#2"]


@pytest.mark.parametrize("length", [50_001, 75_000, 400_000])
@pytest.mark.parametrize("layout", ["{0}\n{1}\n", "{1}\n{0}\n", "[{0},{1}]"])
def test_a_row_past_the_limit_is_refused_whole_and_the_next_is_read(monkeypatch, layout, length):
    monkeypatch.setattr(text_file, "PIECE_BYTES", 16_384)
    for module in (json_rows, text_file):
        monkeypatch.setattr(module, "MAX_ROW_CHARS", 50_000)
    content, bad = layout.format(*(json.dumps({"text": text}) for text in ('x"\\' * length, "next"))), []
    events = read_events(io.BytesIO(content.encode()), user_id="u", on_bad_row=bad.append)
    assert [event.text for event in events] == ["next"]
    assert [row.cause for row in bad] == [json_rows.TOO_LONG]


def test_an_endless_line_of_an_export_is_refused_unread():
    file = io.BytesIO(HEADER + b'{"type":"event","text":"' + b"x" * (2 * portability.MAX_LINE_BYTES))
    with pytest.raises(InvalidRequest, match="line 2 is over 15 MB"):
        list(exports.read_export(file)[1])
    assert file.tell() < portability.MAX_LINE_BYTES + 1_000


@pytest.mark.parametrize(
    ("type", "name", "item"), [("event", "changes", {"n": 1}), ("read", "versions", ["a", 1])]
)
def test_the_first_releases_long_lines_are_sent_in_pieces(monkeypatch, type, name, item):
    monkeypatch.setattr(exports, "MAX_LINE_BYTES", 2_000)
    monkeypatch.setattr(portability, "PART_BYTES", 500)
    line = orjson.dumps({"type": type, "id": "e", name: [item] * 1_000})
    [(lines, _)] = exports.read_export(HEADER + line + b'\n{"type":"end","lines":2}\n')[1]
    first, *more = map(orjson.loads, lines)
    assert max(map(len, lines)) < 1_000
    assert first["id"] == "e" and all(each["continues"] for each in more)
    assert [one for each in (first, *more) for one in each[name]] == [item] * 1_000
