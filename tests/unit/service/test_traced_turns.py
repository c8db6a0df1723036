import copy
import gzip
import random
import zlib
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog import InvalidRequest, RequestTooLarge
from mnemolog.producers.importers.rows import Unreadable
from mnemolog.producers.importers.spans import read_spans
from mnemolog.service.traces import otlp
from mnemolog.service.traces.turns import TurnReader, event_id
from tests.unit.producers.test_spans import CONVENTIONS, export, span


class Hasher:
    id = "subject"

    def hash(self, field, text):
        return f"{field} {text}".encode()


def reader():
    return TurnReader("kai", datetime.now(UTC))


def stored(spans, request=None):
    """What is left when each span comes in a request of its own, or all in one."""
    first, log = {}, {}
    for one in spans:
        for turn in (request or reader()).read(*read_spans(export(one)))[0]:
            log.setdefault(event_id(turn, Hasher(), first), (turn.event.role, turn.event.text))
    return Counter(log.values())


@pytest.mark.parametrize("seed", range(40))
def test_each_saying_is_stored_once_whatever_the_window_the_order_and_the_repeats(seed):
    chance, talk, spans = random.Random(seed), [], []
    window = chance.choice([1, 3, 5, 99])
    for number, trace in enumerate("abcdef01"):
        talk.append(("user", chance.choice(["yes", "no", "I live in Oslo"])))
        reply = ("assistant", chance.choice(["Done", "Sure?", f"Reply {number}"]))
        call = span(trace, number, [("system", f"It is {number}"), *talk[-window:]], [reply])
        spans += [call] * chance.randint(1, 3)
        talk.append(reply)
    assert stored(spans) == stored(spans, reader()) == Counter(talk)
    chance.shuffle(spans)
    assert stored(spans) == Counter(talk)


def test_a_tool_loop_and_the_agents_own_span_hold_the_same_turns():
    talk = [
        ("user", "Where is it?"),
        ("assistant", "Let me look"),
        ("tool", "Shipped"),
        ("assistant", "On its way"),
    ]
    spans = [
        span("a", 1, talk[:1], talk[1:2]),
        span("a", 2, talk[:3], talk[3:]),
        span("a", 0, talk[:1], talk[1:]),
    ]
    assert stored(spans) == Counter(talk)


def test_one_trace_may_hold_a_whole_conversation_and_history_may_be_all_there_is_of_a_turn():
    talk = [("user", "Hi"), ("assistant", "Go?"), ("user", "yes"), ("assistant", "Sure?"), ("user", "yes")]
    assert stored([span("a", 1, talk[:3], talk[3:4]), span("a", 2, talk, [])]) == Counter(talk)


def test_a_message_that_is_too_long_is_reported_once_and_takes_no_other_with_it():
    talk = [("user", "Read it"), ("tool", "x" * 200_001), ("assistant", "Done"), ("user", "Thanks")]
    spans = read_spans(export(span("a", 1, talk[:2], talk[2:3]), span("b", 2, talk, [])))
    (first, fault), (second, none) = map(reader().read, spans)
    assert (len(first), len(second), none) == (2, 3, None) and fault.startswith("text:")


@given(st.data())
@settings(max_examples=150, deadline=None, derandomize=True)
def test_any_json_in_any_place_is_read_or_refused_with_a_cause(data):
    whole = export(copy.deepcopy(data.draw(st.sampled_from(list(CONVENTIONS.values())))), user_id="kai")
    places = []
    for holder in (waiting := [whole]):
        for name in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, name))
            waiting += [holder[name]] if isinstance(holder[name], dict | list) else []
    holder, name = places[data.draw(st.integers(0, len(places) - 1))]
    holder[name] = data.draw(
        st.sampled_from([None, 0, -1, 1e300, True, "", "x", "[1]", [], [[]], {}, {"a": []}])
    )
    with suppress(Unreadable):
        for one in read_spans(whole):
            reader().read(one)


@pytest.mark.parametrize(
    ("body", "encoding", "error"),
    [
        (gzip.compress(b"{}")[:-4], "gzip", InvalidRequest),
        (gzip.compress(b"{}") * 2, "gzip", InvalidRequest),
        (b"{}", "gzip", InvalidRequest),
        (b"{}", "br", InvalidRequest),
        (b"\xff\xff", "identity", InvalidRequest),
        (zlib.compress(b" " * 2**25, 1), "deflate", RequestTooLarge),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("media_type", [otlp.JSON, otlp.PROTOBUF])
def test_a_body_that_cannot_be_read_whole_is_refused(body, encoding, error, media_type):
    with pytest.raises(error):
        otlp.read_export(body, media_type, encoding)
