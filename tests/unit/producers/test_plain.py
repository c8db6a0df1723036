"""The short way to encode an event agrees with the full validation."""

import random
from datetime import UTC, datetime, timedelta, timezone
from enum import StrEnum

import orjson

from mnemolog import Event, InvalidRequest
from mnemolog.producers.arguments import encode_event, parse_event
from mnemolog.producers.plain import encode_plain

NOW = 1_800_000_000.0
Label = StrEnum("Label", ["user", "message"])
WORDS = ["a", "alice", "我住在上海", 'a "b"\\\n\x00', "😀", "x" * 512, " a", "message"]
SCALARS = [*WORDS, "", None, True, False, 0, -1, 2**63 - 1, -(2**63), 0.0, -0.0, 1.5, 1e22, 1e-7]
ODD = [
    *SCALARS,
    *(" ", "\u3000\n", "\x1c", "~a", "\ud83d", "x" * 513, "x" * 200_001, "字" * 200_000, "tenant", "tool"),
    *(2**63, -(2**63) - 1, float("nan"), float("inf"), Label.user, Label.message, object(), b"a", [], ["a"]),
    *({}, {1: 2}, {"a": float("nan")}, {"a": 2**63}, {"\ud83d": 1}, {"a": {"b": (1,)}}, {"a": b""}),
]


def moment(chance):
    seconds = chance.choice(
        [chance.uniform(-4e10, 4e9), chance.uniform(0, NOW), NOW + chance.uniform(0, 2e5)]
    )
    zone = chance.choice([UTC, timezone(timedelta(minutes=chance.randint(-1439, 1439))), None])
    when = datetime.fromtimestamp(seconds, UTC).astimezone(zone or UTC).replace(tzinfo=zone)
    if chance.random() < 0.2:
        return when
    text = when.isoformat(timespec=chance.choice(["seconds", "milliseconds", "microseconds"]))
    letters = list(text.replace("+00:00", chance.choice(["Z", "+00:00", "-00:00"])))
    if chance.random() < 0.5:
        letters[chance.randrange(len(letters))] = chance.choice("01234567899 :-+.,TZW٣")
    return "".join(letters)


def event(chance):
    pick = chance.choice
    usual = {name: pick(WORDS) for name in ("id", "session_id", "speaker", "key", "intent")} | {
        "role": pick(["user", "assistant", "system", "tool"]),
        "type": pick(["message", "decision"]),
        "value": pick(SCALARS),
        "time": moment(chance),
        "metadata": {pick(WORDS): pick(SCALARS) for _ in range(chance.randrange(3))},
    }
    given = {"user_id": pick(WORDS), "text": pick(WORDS)} | dict(chance.sample(list(usual.items()), 5))
    if chance.random() < 0.5:
        given[pick([*given, *given, *Event.model_fields, "unknown"])] = pick(ODD)
    if chance.random() < 0.2:
        del given[pick(list(given))]
    return given


def test_what_the_short_way_takes_is_valid_and_has_the_same_bytes():
    chance, taken, refused = random.Random(7), 0, 0
    for _ in range(20_000):
        given = event(chance)
        before, plain = dict(given), encode_plain(given, NOW)
        assert given.keys() == before.keys() and all(given[name] is before[name] for name in given)
        if plain and given.get("id") is None:
            given["id"] = plain[0]
        try:
            full = parse_event(given, NOW)
            expected = (full.id, full.user_id, full.encode())
        except InvalidRequest:
            expected, refused = None, refused + 1
        assert plain in (None, expected), given
        taken += plain is not None
    assert taken > 4_000 and refused > 4_000


def test_an_event_gets_an_id_of_its_own_and_later_changes_do_not_reach_it():
    given = {"user_id": "a", "text": "x", "metadata": {"n": 1}}
    (id, _, encoded), (other, _, _) = encode_event(given, NOW), encode_event(given, NOW)
    given["metadata"]["n"] = 2
    assert id != other
    assert orjson.loads(encoded) == {"id": id, "user_id": "a", "text": "x", "metadata": {"n": 1}}
