import json
from datetime import datetime
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog.schemas import envelope
from mnemolog.schemas.envelope import MAX_ENVELOPE_ENTRIES, Envelope, UnreadableEnvelope, entry, pack
from mnemolog.schemas.event import Event
from mnemolog.schemas.lease import Lease
from mnemolog.schemas.sealing import BrokenSeal, Subject

ROOT = Path(__file__).parents[3]
VECTORS = json.loads((ROOT / "contracts/envelope-vectors.json").read_text("utf-8"))
SUBJECT = Subject("00112233445566778899aabbccddeeff", "default", "alice", bytes(range(32)))
FIRST = VECTORS[0]["envelope"]
KEY = SUBJECT.write_key(FIRST["credential"], FIRST["lease"])


def schema(name):
    return json.loads((ROOT / f"contracts/{name}.schema.json").read_text("utf-8"))


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_sealing_gives_the_vectors_bytes(vector, monkeypatch):
    lease = Lease.grant(SUBJECT, vector["lease"]["credential"], vector["lease"]["lease"])
    assert lease.model_dump() == vector["lease"]
    items = json.loads(vector["plaintext"])
    entries = [entry(Event(**i["event"]).encode(), datetime.fromisoformat(i["emitted_at"])) for i in items]
    monkeypatch.setattr(envelope.os, "urandom", lambda _: bytes.fromhex(vector["nonce_hex"]))
    [packed] = pack(lease, entries)
    assert json.loads(packed.record.value) == vector["envelope"]
    jsonschema.validate(vector["envelope"], schema("envelope"))
    for item in items:
        jsonschema.validate(item["event"], schema("event"))


@pytest.mark.parametrize(
    "change",
    [{"tenant": "other"}, {"subject": "f" * 32}, {"credential": "x"}, {"lease": "x"}, {"generation": 2}],
)
def test_an_envelope_is_bound_to_its_header(change):
    assert Envelope(**FIRST).open(KEY)[0].event["id"] == "e-1"
    with pytest.raises(UnreadableEnvelope):
        Envelope(**FIRST | change).open(KEY)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data())
def test_a_damaged_envelope_is_unreadable_or_unchanged(data):
    raw = bytearray(json.dumps(FIRST).encode())
    start = data.draw(st.integers(0, len(raw) - 1))
    raw[start : start + data.draw(st.integers(0, 8))] = data.draw(st.binary(max_size=8))
    try:
        opened = Envelope.read(bytes(raw)).open(KEY)
    except UnreadableEnvelope as error:
        assert "Shanghai" not in str(error)
    else:
        assert opened == Envelope(**FIRST).open(KEY)


def test_packing_keeps_order_and_stays_under_kafkas_limit():
    now, lease = datetime.fromisoformat("2026-01-01T00:00:00Z"), Lease.grant(SUBJECT, "c", "l")
    texts = ["x"] * (MAX_ENVELOPE_ENTRIES + 5) + ["字" * 170_000] * 3 + ["y"]
    events = [Event(id=str(n), user_id="alice", text=text) for n, text in enumerate(texts)]
    records = [packed.record.value for packed in pack(lease, (entry(e.encode(), now) for e in events))]
    opened = [one for value in records for one in Envelope.read(value).open(SUBJECT.write_key("c", "l"))]
    assert [one.event["id"] for one in opened] == [event.id for event in events]
    assert max(map(len, records)) < 1_000_000


def test_a_stored_row_opens_only_in_its_place():
    sealed = SUBJECT.seal(b"words", "row/1")
    assert SUBJECT.open(sealed, "row/1") == b"words"
    for subject, row in [(SUBJECT, "row/2"), (Subject(SUBJECT.id, "other", None, bytes(range(32))), "row/1")]:
        with pytest.raises(BrokenSeal):
            subject.open(sealed, row)
