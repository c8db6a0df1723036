import logging
import time
import traceback
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from mnemolog.language import chat
from mnemolog.language.chat import ChatModel, ModelFailed
from tests.scripted_model import Reply, ScriptedModel

SECRET = "my-pin-is-4711"


class Place(BaseModel):
    city: str


@pytest.fixture
def server():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(
        chat, "time", SimpleNamespace(monotonic=time.monotonic, time=time.time, sleep=waits.append)
    )
    return waits


@pytest.fixture
def model(server, waits):
    return ChatModel(server.url, "small", "key-1")


def test_a_prompt_that_the_server_would_cut_is_not_sent(server, model):
    with pytest.raises(ModelFailed, match="too-long"):
        model.complete("s", "word " * 3000, max_tokens=500)
    assert server.requests == []
    server.script("done")
    assert ChatModel(server.url, "small", context_tokens=8192).complete("s", "word " * 3000) == "done"


def test_sends_the_prompt_and_the_key(server, model):
    server.script(" 你好 ")
    assert model.complete("be brief", "hello \ud800", max_tokens=9) == "你好"
    [request] = server.requests
    assert request.headers["Authorization"] == "Bearer key-1"
    assert request.json == {
        "model": "small",
        "messages": [{"role": "system", "content": "be brief"}, {"role": "user", "content": "hello ?"}],
        "max_tokens": 9,
        "temperature": 0,
    }


@pytest.mark.parametrize(
    "answer",
    [
        '{"city": "Berlin"}',
        'Here it is:\n```json\n{"city": "Berlin"}\n```',
        '<think>maybe {"city": "Paris"}</think>{"city": "Berlin"}',
    ],
)
def test_finds_the_object_in_an_answer(server, model, answer):
    server.script(answer)
    assert model.complete_json("s", "u", Place) == Place(city="Berlin")
    assert server.requests[0].json["response_format"]["json_schema"]["schema"] == Place.model_json_schema()


FAULTS = [
    (Reply(status=429), "rate-limited"),
    (Reply(status=503), "server-error"),
    (Reply(status=408), "timeout"),
    (Reply(drop=True), "unreachable"),
    (Reply(body=b"<html>"), "bad-answer"),
    (Reply(body={"choices": []}), "bad-answer"),
    (Reply(None), "broken-json"),
    (Reply(f"{{city: {SECRET}}}"), "broken-json"),
    (Reply(f'{{"town": "{SECRET}"}}'), "broken-json"),
    (Reply(f'{{"city": "{SECRET}', finish_reason="length"), "cut-off"),
]


@pytest.mark.parametrize("fault", [fault for fault, _ in FAULTS])
def test_a_passing_fault_is_retried(server, model, waits, fault):
    server.script(fault, fault, '{"city": "Berlin"}')
    assert model.complete_json("s", "u", Place).city == "Berlin"
    assert 0.25 <= waits[0] <= 0.5 <= waits[1] <= 1


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_lasting_fault_is_named_and_quotes_nothing(server, model, caplog, fault, cause):
    caplog.set_level(logging.DEBUG)
    server.on_chat = lambda request: fault
    with pytest.raises(ModelFailed) as failure:
        model.complete_json("s", SECRET, Place)
    assert (failure.value.cause, len(server.requests)) == (cause, 3)
    assert failure.value.__context__ is None
    assert SECRET not in "".join(traceback.format_exception(failure.value)) + caplog.text


@pytest.mark.parametrize("stall", [Reply(hang=True), Reply(trickle=True)])
def test_a_stalled_server_times_out_each_attempt(server, waits, stall):
    server.on_chat = lambda request: stall
    with pytest.raises(ModelFailed, match="timeout"):
        ChatModel(server.url, "small", timeout=0.05).complete("s", "u")
    assert len(waits) == 2


def test_the_timeout_of_a_call_covers_its_retries(server, model, waits):
    server.script(Reply(hang=True), "too late")
    with pytest.raises(ModelFailed, match="timeout"):
        model.complete("s", "u", timeout=0.05)
    assert waits == []


def test_retry_after_is_obeyed(server, model, waits):
    date = formatdate(time.time() + 25, usegmt=True)
    server.script(*(Reply(status=429, headers={"Retry-After": after}) for after in ("7", date)), "done")
    assert model.complete("s", "u") == "done"
    assert waits[0] == 7
    assert 10 < waits[1] <= 25


def test_a_long_retry_after_fails_at_once(server, model, waits):
    server.script(Reply(status=429, headers={"Retry-After": "3600"}), "done")
    with pytest.raises(ModelFailed, match="rate-limited"):
        model.complete("s", "u")
    assert waits == []


def test_a_wrong_key_is_not_retried(server, model):
    server.script(Reply(status=401), "done")
    with pytest.raises(ModelFailed, match=r"refused \(HTTP 401\)"):
        model.complete("s", "u")


def test_a_retry_differs_from_the_request_that_failed(server, model):
    server.script(Reply('{"ci', finish_reason="length"), "no", '{"city": "Berlin"}')
    model.complete_json("s", "u", Place, max_tokens=50)
    sent = [(request.json["max_tokens"], request.json["temperature"]) for request in server.requests]
    assert sent == [(50, 0), (100, 0), (100, 0.3)]


def test_options_that_a_server_refuses_are_given_up(server, model):
    def strict(request):
        refusals = {
            "max_tokens": "use max_completion_tokens",
            "temperature": "temperature",
            "response_format": "?",
        }
        for option, message in refusals.items():
            if option in request.json:
                return Reply(status=400, body={"error": {"message": message}})
        return '{"city": "Berlin"}'

    server.on_chat = strict
    assert model.complete_json("s", "u", Place, max_tokens=50).city == "Berlin"
    assert server.requests[-1].json["max_completion_tokens"] == 50
    assert '"city"' in server.requests[-1].json["messages"][0]["content"]

    before = len(server.requests)
    model.complete_json("s", "u", Place)
    assert len(server.requests) == before + 1


def test_a_refused_prompt_costs_later_calls_no_option(server, model):
    server.script(*[Reply(status=400)] * 3, '{"city": "Berlin"}')
    with pytest.raises(ModelFailed, match="refused"):
        model.complete_json("s", "far too long", Place)
    model.complete_json("s", "u", Place)
    assert server.requests[-1].json["response_format"]["type"] == "json_schema"


def test_a_reasoning_model_gets_room_to_answer(server, model):
    server.on_chat = lambda request: (
        "Berlin" if request.json["max_tokens"] > 3000 else Reply(None, finish_reason="length")
    )
    assert [model.complete("s", "u", max_tokens=256) for _ in range(2)] == ["Berlin"] * 2
    assert len(server.requests) == 3


def test_the_path_goes_before_a_query(server):
    server.script("hello")
    ChatModel(f"{server.url}?api-version=2024-10-21", "small").complete("s", "u")
    assert server.requests[0].path == "/v1/chat/completions?api-version=2024-10-21"


def test_nothing_of_the_environment_or_the_machine_is_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ambient\nAuthorization: ambient")
    server.script("hello")
    with ScriptedModel() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        ChatModel(server.url, "small").complete("s", "u")
    sent = {name.lower() for name in server.requests[0].headers} - {"x-stainless-raw-response"}
    assert sent == {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
