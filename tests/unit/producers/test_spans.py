import io
import json

import pytest

from mnemolog import read_events


def attributes(named):
    return [{"key": key, "value": any_value(value)} for key, value in named.items()]


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {"intValue": value} if isinstance(value, int) else {"stringValue": value}


def messages(turns):
    return [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in turns]


def span(trace, second, asked, answered, named=(), **more):
    said = {"gen_ai.input.messages": asked, "gen_ai.output.messages": answered}
    said = {name: json.dumps(messages(turns)) for name, turns in said.items() if turns}
    start = int((1_770_000_000 + second) * 1e9)
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 500_000_000)}
    return {"traceId": trace * 32, "attributes": attributes(said | dict(named)), **times, **more}


def export(*spans, **resource):
    shared = {"attributes": attributes({name.replace("_", "."): value for name, value in resource.items()})}
    return {"resourceSpans": [{"resource": shared, "scopeSpans": [{"spans": list(spans)}]}]}


def read(*exports, **options):
    file = io.BytesIO("\n".join(map(json.dumps, exports)).encode())
    return [(event.user_id, event.role, event.text) for event in read_events(file, **options)]


ASKED, ANSWERED = [("system", "Be brief"), ("user", "I sail")], [("assistant", "Where?")]
SAID = [("kai", "user", "I sail"), ("kai", "assistant", "Where?")]
STRUCTURED = {"gen_ai.input.messages": messages(ASKED), "gen_ai.output.messages": messages(ANSWERED)}
CONVENTIONS = {
    "strings of JSON": span("a", 1, ASKED, ANSWERED),
    "structured": span("a", 1, [], [], STRUCTURED),
    "in an event": span("a", 1, [], [], events=[{"attributes": attributes(STRUCTURED)}]),
    "OpenInference": span(
        "a",
        1,
        [],
        [],
        {
            "llm.output_messages.0.message.content": "Where?",
            "llm.input_messages.10.message.role": "user",
            "llm.input_messages.10.message.contents.0.message_content.type": "text",
            "llm.input_messages.10.message.contents.0.message_content.text": "I sail",
            "llm.input_messages.9.message.role": "user",
            "llm.input_messages.9.message.content": "__REDACTED__",
        },
    ),
    "OpenLLMetry": span(
        "a",
        1,
        [],
        [],
        {
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": "I sail",
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.content": "Where?",
        },
    ),
}


@pytest.mark.parametrize("given", CONVENTIONS.values(), ids=CONVENTIONS)
def test_each_convention_gives_the_same_turns(given):
    assert read(export(given, user_id="kai")) == SAID


def test_a_span_takes_the_nearest_user_above_it_in_its_own_trace():
    spans = [
        span("a", 3, [("user", "deep")], [], spanId="03", parentSpanId="0B"),
        span("a", 2, [], [], spanId="0b", parentSpanId="01"),
        span("a", 1, [], [], {"user.id": 7}, spanId="01", parentSpanId="03"),
        span("a", 4, [("user", "own")], [], {"user.id": "uma"}, spanId="04", parentSpanId="01"),
        span("b", 5, [("user", "other")], [], spanId="05", parentSpanId="01"),
    ]
    assert [(user, text) for user, _, text in read(export(*spans, user_id="kai"))] == [
        ("7", "deep"),
        ("uma", "own"),
        ("kai", "other"),
    ]


def test_a_collectors_file_may_hold_batches_with_no_messages_and_a_span_that_is_cut_short():
    cut = span("b", 0, [], [], {"gen_ai.input.messages": json.dumps(messages(ASKED))[:60]})
    plain, bad = export(span("c", 1, [], [], {"http.route": "/"})), []
    assert (
        read(plain, plain, export(cut, span("a", 1, ASKED, ANSWERED)), user_id="kai", on_bad_row=bad.append)
        == SAID
    )
    assert [(row.line, "cut short" in row.cause) for row in bad] == [(3, True)]


def test_an_output_that_is_longer_than_its_input_does_not_hide_it():
    answered = [("assistant", "Let me look"), *ANSWERED]
    assert len(read(export(span("a", 1, ASKED[1:], answered), user_id="kai"))) == 3
