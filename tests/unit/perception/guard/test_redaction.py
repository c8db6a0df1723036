import json
import random

import pytest

from mnemolog.perception.guard.redaction import Redactor, redact, redact_json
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
        ("redis://:s3cret@db/0", "redis://:[redacted password]@db/0"),
        ("PGPASSWORD=FakePw9xQ2 psql -h db", "PGPASSWORD=[redacted password] psql -h db"),
        ("export DB_PASS=letmein", "export DB_PASS=[redacted password]"),
        ("SMTP_PASS='a b c 1'", "SMTP_PASS='[redacted password]'"),
        ("  POSTGRES_PASSWORD: letmein\n", "  POSTGRES_PASSWORD: [redacted password]\n"),
        ("mysql -u root -pFakePw9 shop", "mysql -u root -p[redacted password] shop"),
        ("curl -s -u admin:FakePw9 localhost", "curl -s -u admin:[redacted password] localhost"),
        ("sshpass -p 'FakePw9' ssh db", "sshpass -p '[redacted password]' ssh db"),
        ("tool --password FakePw9 -v", "tool --password [redacted password] -v"),
        ("Server=db;Password=letmein;", "Server=db;Password=[redacted password];"),
        ("connect(user='al', password='letmein')", "connect(user='al', password='[redacted password]')"),
        ("CREATE USER al IDENTIFIED BY 'letmein';", "CREATE USER al IDENTIFIED BY '[redacted password]';"),
        ("I changed my password to hunter2", "I changed my password to [redacted password]"),
        ("my card PIN code is 560001", "my card PIN code is [redacted password]"),
        ("config['SECRET_KEY'] = 'k9x2mq7z'", "config['SECRET_KEY'] = '[redacted api key]'"),
        ("GITLAB_TOKEN=k9x2mq7z make", "GITLAB_TOKEN=[redacted api key] make"),
        ("Authorization: Basic YWw6bGV0bWVpbg==", "Authorization: Basic [redacted api key]"),
        ("My SSN is 123-45-6789", "My SSN is [redacted national id]"),
        ("ssn: 123456789", "ssn: [redacted national id]"),
        ("身份证11010519491231002X", "身份证[redacted national id]"),
        ("card [4111 1111 1111 1111]", "card [[redacted card ending 1111]]"),
        (
            'Sent {"password":  "a\\"b", "n": 1} to it',
            'Sent {"password":  "[redacted password]", "n": 1} to it',
        ),
        (r"cut \"password\":\"letmein\",", r"cut \"password\":\"[redacted password]\","),
        (r"cut DB_PASS=letmein\",", r"cut DB_PASS=[redacted password]\","),
        ('{"card": 4111111111111111}', '{"card": "[redacted card ending 1111]"}'),
        ('{"user": "al", "password": "letmein", ', '{"user": "al", "password": "[redacted password]", '),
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
        "I sent the password to bob@example.com",
        "Bangalore, PIN code 560001",
        "MG Road, Pune, PIN: 411001",
        "the branch sk-learn-pipeline-v2-final",
        "password = os.environ['DB_PASSWORD']",
        'password = request.form["password"]',
        "User(name=name, password=hashed)",
        "login(password=form.password.data)",
        "DB_PASSWORD=${DB_PASSWORD} PGPASSWORD=$PW psql",
        "PWD=/srv/app OLDPWD=/srv",
        "mysql -u root -p shop",
        "mkdir -p build && docker run -u 1000:1000 -p 8080:80 app",
        "postgres://user:password@db/x",
        "API_KEY = 'your_api_key_here'",
        "token = create_access_token_v2(user)",
        "the token is in src/auth/v2/token_store.py",
        "the password is 12-16 characters long",
        'input("Password: ") + input("Again: ")',
        '{"error": "Invalid password", "password": "Password is required"}',
        "part number 123-45-6789",
    ],
)
def test_what_only_looks_like_one_stays(said):
    assert redact(said, KINDS) == said


@pytest.mark.parametrize(
    "value",
    [
        {"pwd": "/srv/app"},
        {"has_password": "yes", "top_secret": 0, "hasPassword": "since May"},
        {"password": None, "secret": "I am planning a party", "boarding_pass": "14C"},
        {"password": "${DB_PASSWORD}", "api_key": "", "next_page_token": "abc"},
    ],
)
def test_a_field_that_only_sounds_like_a_secret_stays(value):
    redactor = Redactor(KINDS)
    assert (redactor.json(value), redactor.removed) == (value, ())


def test_no_entry_of_a_map_is_lost():
    given = {"4111111111111111": 1, "4000000000061111": 2, "[redacted card ending 1111] (2)": 3}
    kept = redact_json(given, KINDS)
    assert list(kept.values()) == [1, 2, 3]
    assert "4000" not in str(kept)
    del given["[redacted card ending 1111] (2)"]
    assert list(json.loads(redact(json.dumps(given), KINDS)).values()) == [1, 2]


def test_it_names_the_kinds_that_it_removed():
    redactor = Redactor(["card", "password"])
    redactor.text(f"PIN 4821, card 4111 1111 1111 1111, key sk-{TOKEN}")
    assert redactor.removed == ("card", "password")


@pytest.mark.parametrize("seed", range(10))
def test_json_in_a_text_stays_valid_and_loses_its_secrets_at_any_depth(seed):
    rng = random.Random(seed)
    secrets = [{"password": 'Fake"Pw9\\'}, {"密码": "FakePw9"}, "PGPASSWORD=FakePw9\nls", PEM, {"cvv": 98765}]

    def made(depth):
        if not depth:
            return rng.choice([*secrets, 'say "hi"', 1.5, None, "password:", "pwd="])
        inner = [made(depth - 1) for _ in range(2)]
        mapped = dict(zip("ab", inner, strict=True))
        return rng.choice([inner, mapped, json.dumps(mapped, ensure_ascii=rng.random() < 0.5)])

    def shape(value):
        if isinstance(value, str) and value.startswith("{"):
            return shape(json.loads(value))
        if isinstance(value, dict):
            return {name: shape(item) for name, item in value.items()}
        return [shape(item) for item in value] if isinstance(value, list) else None

    for _ in range(20):
        text = json.dumps({"arguments": made(3)}, indent=rng.choice([None, 2]))
        kept = redact(f"It ran {text} twice", KINDS).removeprefix("It ran ").removesuffix(" twice")
        assert shape(kept) == shape(text)
        assert not any(secret in kept for secret in ("Pw9", "MIIEow", "98765"))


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
