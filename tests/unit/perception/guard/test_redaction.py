import pytest

from mnemolog.perception.guard.redaction import redact, redact_json
from mnemolog.schemas.policy.guard import GuardPolicy

KINDS = GuardPolicy().redact
# Built in parts, so that no scanner takes this file for a leak.
TOKEN = "a1B2c3D4" * 4
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (f"my key is sk-{TOKEN}.", "my key is [redacted api key]."),
        (f"密钥是sk-proj-{TOKEN}，别外传", "密钥是[redacted api key]，别外传"),
        (f"use ghp_{TOKEN} for now", "use [redacted api key] for now"),
        ("id AKIA" + "A1B2" * 4, "id [redacted api key]"),
        (f"Authorization: Bearer {TOKEN}", "Authorization: Bearer [redacted api key]"),
        (f"here {PEM} done", "here [redacted private key] done"),
        ("card 4111 1111 1111 1111, thanks", "card [redacted card ending 1111], thanks"),
        ("card 4111-1111-1111-1111 12/29", "card [redacted card ending 1111] 12/29"),
        ("card 4111 1111 1111 1111 123", "card [redacted card ending 1111]"),
        ("amex 3782 822463 10005.", "amex [redacted card ending 0005]."),
        ("卡号４１１１１１１１１１１１１１１１。", "卡号[redacted card ending 1111]。"),
        ("My password is hunter2.", "My password is [redacted password]."),
        ("密码是 abc12345，记一下", "密码是 [redacted password]，记一下"),
        ("my PIN is 4821", "my PIN is [redacted password]"),
        ("postgres://app:s3cret@db/x", "postgres://app:[redacted password]@db/x"),
    ],
)
def test_a_secret_goes_and_the_rest_stays(said, kept):
    assert redact(said, KINDS) == kept
    assert redact(kept, KINDS) == kept
    assert redact(said, []) == said


@pytest.mark.parametrize(
    "said",
    [
        "order 4111111111111111 shipped",
        "订单号4111111111111111已发货",
        "card 4111 1111 1111 1112",
        "call +86 138 0013 8000 at 1735000000000",
        "my password is weak",
        "the task-management-dashboard is done",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "pi is 3.4111111111111111",
    ],
)
def test_what_only_looks_like_one_stays(said):
    assert redact(said, KINDS) == said


def test_national_ids_go_only_by_policy():
    said = "SSN 123-45-6789, 身份证11010519491231002X"
    assert redact(said, KINDS) == said
    assert redact(said, ["national_id"]) == "SSN [redacted national id], 身份证[redacted national id]"


def test_json_is_searched_whole_and_a_fields_name_counts():
    given = {
        "apiKey": "short",
        "cards": [4111111111111111],
        "order": 4111111111111111,
        "n": [{"a": f"sk-{TOKEN}"}],
    }
    assert redact_json(given, KINDS) == {
        "apiKey": "[redacted api key]",
        "cards": ["[redacted card ending 1111]"],
        "order": 4111111111111111,
        "n": [{"a": "[redacted api key]"}],
    }
