import base64
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mnemolog.compliance.erasure.remnants import remnants
from mnemolog.schemas.certificate import (
    Certificate,
    InvalidCertificate,
    Receipt,
    SigningKey,
    verify_certificate,
)
from mnemolog.schemas.erasure import Deletion, Erasure, Terms
from mnemolog.schemas.errors import InvalidRequest

NOW = datetime(2026, 3, 1, 9, 30, 0, 120_000, tzinfo=UTC)
KEY = Ed25519PrivateKey.generate()
PUBLIC = SigningKey.of(KEY.public_key())
ASKED = {"tenant": "acme", "scope": "user", "reference": '工单 "7"', "operator": "dpo", "requested_at": NOW}


def remains(scope="user", retention=28, lite=True, tombstones=365):
    deletion = Deletion(id="e", subject="s", **ASKED | {"scope": scope})
    return list(remnants(Terms(retention, 30, tombstones, 60, lite), deletion, NOW, outside=False))


def issue(**more):
    times = dict.fromkeys(("hidden_at", "shredded_at", "purged_at"), NOW)
    lists = {"receipts": [Receipt(sink="milvus", count=3, time=NOW)], "unconfirmed": [], "remains": remains()}
    return Certificate(
        erasure_id="e", subjects=1, key_id=PUBLIC.key_id, **ASKED, **times, **lists, **more
    ).signed(KEY)


def changed(value):
    """Every copy of a JSON value with one thing in it altered, added or taken out."""
    if isinstance(value, dict):
        yield value | {"added": 1}
        for name, inner in value.items():
            yield {other: each for other, each in value.items() if other != name}
            yield from (value | {name: new} for new in changed(inner))
    elif isinstance(value, list):
        yield [*value, "added"]
        for index, inner in enumerate(value):
            yield value[:index] + value[index + 1 :]
            yield from ([*value[:index], new, *value[index + 1 :]] for new in changed(inner))
    else:
        yield from ("other", 4)


def test_it_holds_in_every_form_and_with_fields_of_a_newer_service():
    certificate = issue(newer={"field": 1})
    fields = json.loads(certificate.model_dump_json())
    reordered = json.dumps(dict(reversed(fields.items())), indent=4)
    for form in (certificate, fields, reordered, reordered.encode("utf-16"), {"certificate": fields}):
        checked = verify_certificate(form, PUBLIC.public_key + "\n")
        assert verify_certificate(checked, PUBLIC) == certificate


def test_any_change_is_found():
    copies = list(changed(json.loads(issue().model_dump_json())))
    assert len(copies) > 100
    for copy in copies:
        with pytest.raises(InvalidCertificate):
            verify_certificate(copy, PUBLIC)


def test_another_key_and_what_is_no_certificate_are_refused():
    text = issue().model_dump_json()
    with pytest.raises(InvalidCertificate, match="another key"):
        verify_certificate(text, SigningKey.of(Ed25519PrivateKey.generate().public_key()))
    for bad in ("", "[]", '{"status": "hidden"}', text[:-9], '{"operator": "someone else",' + text[1:]):
        with pytest.raises(InvalidCertificate):
            verify_certificate(bad, PUBLIC)
    with pytest.raises(InvalidRequest, match="public_key"):
        verify_certificate(text, "AAAA")


def test_the_documented_recipe_checks_it_with_no_code_of_ours():
    fields = json.loads(issue().model_dump_json())
    signature = base64.b64decode(fields.pop("signature"))
    canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    KEY.public_key().verify(signature, f"mnemolog.certificate.v1\n{canonical}".encode())


def test_what_remains_follows_the_deployment_and_the_scope():
    def until(**options):
        return {remnant.what: remnant.until and (remnant.until - NOW).days for remnant in remains(**options)}

    ends = {"kafka": 29, "leases": 0, "keyring_backups": 30, "tombstone": 365}
    assert until() == ends | {"postgres_files": None, "audit_log": None}
    assert until(retention=0, lite=False) == until() | {"kafka": None, "milvus": 2, "milvus_log": None}
    assert until(scope="session").keys() == {"kafka", "postgres_files", "reads", "barrier", "audit_log"}
    assert until(tombstones=0)["tombstone"] is None
    assert "would open them" in remains("memory")[0].detail


def test_a_certificate_without_searched_still_verifies_and_is_served_unchanged():
    """As the first release signed and stored it."""
    stored = json.loads((Path(__file__).parent / "first_certificate.json").read_text())
    served = Erasure(**stored["erasure"])
    assert served.model_dump(mode="json")["certificate"] == stored["erasure"]["certificate"]
    for form in (stored["erasure"], served.certificate, served.model_dump_json()):
        assert verify_certificate(form, stored["public_key"]).searched is None
