"""Whatever the bytes, each reader gives a result or its documented error, which never quotes the content."""

import base64
import io
import json
import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from typer.testing import CliRunner

from mnemolog import Certificate, InvalidCertificate, InvalidRequest, read_events, verify_certificate
from mnemolog.cli import evaluate, integrity
from mnemolog.cli.app import create_app
from mnemolog.producers.http.calls.exports import read_export
from mnemolog.schemas.certificate import SigningKey
from mnemolog.schemas.envelope import Envelope, UnreadableEnvelope, pack
from mnemolog.schemas.integrity import Checkpoint, digest_of
from mnemolog.schemas.lease import Lease
from mnemolog.schemas.sealing import Subject

NOW, ID, SECRET = "2026-03-01T09:00:00Z", "a" * 32, "Penicillin"
KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
PUBLIC = SigningKey.of(KEY.public_key())
ODD = [
    *(None, True, 0, -1, 2**70, 1e308, float("nan"), "", " ", "\ud83d", "\x00", "../..", SECRET),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", [], [[]], [None], {}, {SECRET: [{}]}),
]
NOISE = [b"", b"\xff", b"\n", b'"', b",", b";", b"\\", b"\x00", b"[" * 2000, b"9" * 5000, b"\xef\xbb\xbf"]


def altered(value, chance):
    """A JSON value with one thing in it replaced, or taken out."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return chance.choice(ODD)
    copy = value.copy()
    place = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if chance.random() < 0.1:
        del copy[place]
    else:
        copy[place] = altered(copy[place], chance)
    return copy


def spoiled(raw, chance):
    start = chance.randrange(len(raw))
    return raw[:start] + chance.choice(NOISE) + raw[start + chance.choice([0, 1, 5, len(raw)]) :]


def damaged(*values, times=1000):
    """The values as JSON, one a line: in turn with a value altered, and with bytes spoiled."""
    chance = random.Random(3)
    for turn in range(times):
        lines = list(values)
        if turn % 2:
            place = chance.randrange(len(lines))
            lines[place] = altered(lines[place], chance)
        raw = "\n".join(map(json.dumps, lines)).encode()
        yield raw if turn % 2 else spoiled(raw, chance)


def survives(read, files, error):
    taken = refused = 0
    for raw in files:
        try:
            read(raw)
            taken += 1
        except error as raised:
            assert SECRET not in str(raised).replace(f"{SECRET}: is not a known field", "")
            refused += 1
    assert taken and refused


def test_what_a_lease_holder_seals():
    subject = Subject(ID, "default", "alice", bytes(32))
    lease, key = Lease.grant(subject, "c", "l"), subject.write_key("c", "l")

    def read(entry):
        return Envelope.read(next(pack(lease, [entry])).record.value).open(key)

    entry = {"emitted_at": NOW, "event": {"id": "e", "text": SECRET}}
    survives(read, damaged(entry), UnreadableEnvelope)
    header = json.loads(next(pack(lease, [json.dumps(entry).encode()])).record.value)
    survives(lambda raw: Envelope.read(raw).open(key), damaged(header), UnreadableEnvelope)


def test_files_of_events():
    message = {"author": {"role": "user", "name": "Al"}, "content": [{"type": "text", "text": SECRET}]}
    chat = {"id": "c", "date": "1 Mar 2026", "time": "9:00", "timezone": "UTC", "messages": [message]}
    fact = {"key": "k", "value": SECRET, "time": NOW, "valid_until": NOW, "ttl": 5, "source": "web"}
    mem0 = {"memory": SECRET, "agent_id": "a", "expiration_date": "2027-01-01", "metadata": {"a": 1}}
    table = f'Title\ntime;text;key;value;ttl\n14.03.2026 9:00 AM;"{SECRET}";k;1.234,5;9\n'.encode()
    chance = random.Random(4)

    def read(raw):
        return list(read_events(io.BytesIO(raw), user_id="u", timezone="UTC"))

    survives(read, damaged(chat, fact, mem0), InvalidRequest)
    survives(read, damaged({"results": [chat, fact, mem0]}), InvalidRequest)
    survives(read, (spoiled(table, chance) for _ in range(500)), InvalidRequest)


def test_exports():
    header = {"format": "mnemolog.export", "version": 1, "id": ID, "tenant": "t", "user_id": SECRET}
    lines = header | {"exported_at": NOW}, {"type": "event", "id": SECRET}, {"type": "end", "lines": 2}
    survives(lambda raw: list(read_export(raw)[1]), damaged(*lines), InvalidRequest)


def test_certificates():
    signed = Certificate(
        **dict.fromkeys(("erasure_id", "tenant", "scope", "reference", "operator"), SECRET),
        **dict.fromkeys(("requested_at", "hidden_at", "shredded_at", "purged_at"), NOW),
        subjects=1,
        receipts=[],
        unconfirmed=[],
        remains=[],
        key_id=PUBLIC.key_id,
    ).signed(KEY)

    def read(raw):
        assert verify_certificate(raw, PUBLIC) == signed

    survives(read, damaged(signed.model_dump(mode="json")), InvalidCertificate)


def test_checkpoints(tmp_path):
    heads, file = [(ID, 1, "b" * 64)], tmp_path / "checkpoint.json"
    fields = {"tenant": "t", "number": 1, "time": datetime(2026, 3, 1, tzinfo=UTC), "heads": heads}
    signed = Checkpoint(**fields, digest=digest_of(heads), public_key=PUBLIC.public_key, signature="")
    signed.signature = base64.b64encode(KEY.sign(signed.message())).decode()

    def read(raw):
        file.write_bytes(raw)
        found = integrity._read_checkpoint(file)
        assert found.fault(PUBLIC.public_key) or (found.heads, found.number) == (heads, 1)

    survives(read, damaged(signed.model_dump(mode="json")), InvalidRequest)


def test_labelled_questions(tmp_path):
    file = tmp_path / "questions.jsonl"

    def read(raw):
        file.write_bytes(raw)
        return list(evaluate._questions(file, "u"))

    survives(read, damaged({"query": SECRET, "expected": ["e"], "time": NOW}), InvalidRequest)


@pytest.mark.parametrize(
    "text", [b'{"recall": {"threshold": 0.5}}', b"[recall]\nkeys = [1]\nthreshold = 0.5\n"]
)
def test_policies(server, tmp_path, monkeypatch, text):
    monkeypatch.setenv("MNEMOLOG_URL", server.url)
    monkeypatch.setenv("MNEMOLOG_API_KEY", "key")
    change = {"differences": [], "expiring": 0, "expiring_more": False, "kept_on": {}}
    server.script((200, {"change": change}))
    file, app, chance = tmp_path / "policy", create_app(), random.Random(5)
    for raw in [b"a = " + b"[" * 2000, *(spoiled(text, chance) for _ in range(15)), text]:
        file.write_bytes(raw)
        with suppress(InvalidRequest):
            CliRunner().invoke(app, ["policy", "set", str(file)], catch_exceptions=False)
    assert server.seen[-1].body["recall"]["threshold"] == 0.5
