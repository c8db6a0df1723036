import traceback

import numpy as np
import pytest

from mnemolog.language.models import RemoteEmbedder
from mnemolog.schemas.errors import ServiceUnavailable
from tests.scripted_model import Reply, ScriptedModel, word_vector

SECRET = "my-pin-is-4711"


@pytest.fixture
def server():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def embedder(server):
    return RemoteEmbedder(server.url, "small", "key-1")


def vectors(*embeddings):
    return Reply(body={"data": [{"index": index, "embedding": each} for index, each in embeddings]})


def test_gives_unit_rows_in_order_over_several_requests(server, embedder):
    texts = [f"text {number}" for number in range(70)]
    expected = np.array([word_vector(text, 32) for text in texts])
    found = embedder.embed(texts)
    assert found.dtype == np.float32
    assert np.allclose(found, expected / np.linalg.norm(expected, axis=1, keepdims=True))
    assert (embedder.width, len(server.requests)) == (32, 3)
    assert server.requests[0].headers["Authorization"] == "Bearer key-1"


def test_follows_the_index_of_each_vector(server, embedder):
    server.script(vectors((1, [0, 2]), (0, [3, 0])))
    assert embedder.embed(["a", "b"]).tolist() == [[1, 0], [0, 1]]


def test_sends_no_empty_or_broken_text(server, embedder):
    assert embedder.embed(["", "\0", "a\ud800"]).shape == (3, 32)
    assert server.requests[0].json["input"] == [".", ".", "a?"]
    assert embedder.embed([]).shape == (0, 32)


def test_only_the_text_that_is_too_long_is_cut(server, embedder):
    server.on_embed = lambda request: (
        Reply(status=400) if max(map(len, request.json["input"])) > 1000 else None
    )
    fits = "word " * 190 + "end"
    found = embedder.embed([fits, "long " * 5000, "short"])
    assert np.array_equal(found[[0, 2]], embedder.embed([fits, "short"]))


@pytest.mark.parametrize(
    "fault",
    [
        Reply(status=400),
        Reply(status=500),
        Reply(drop=True),
        Reply(body=SECRET.encode()),
        vectors(),
        vectors((0, [1, 0]), (1, [1, 0])),
        vectors((0, [0, 0])),
        vectors((0, [1, None])),
        vectors((0, SECRET)),
    ],
)
def test_a_failure_quotes_no_text(server, embedder, fault):
    server.script(fault, fault)
    with pytest.raises(ServiceUnavailable) as failure:
        embedder.embed([SECRET])
    assert SECRET not in "".join(traceback.format_exception(failure.value))


def test_a_short_text_that_is_refused_does_not_block_its_batch(server, embedder):
    server.script(Reply(status=400), Reply(status=400), vectors((0, [1, 0])), vectors((0, [0, 1])))
    assert embedder.embed(["<|endoftext|>", "fine"]).tolist() == [[1, 0], [0, 1]]


def test_a_text_that_always_gets_a_500_does_not_block_its_batch(server, embedder, caplog):
    server.on_embed = lambda request: Reply(status=500) if SECRET in request.json["input"] else None
    found = embedder.embed(["first", SECRET, "last"])
    assert np.array_equal(found, embedder.embed(["first", ".", "last"]))
    assert "refuses one text" in caplog.text
    assert SECRET not in caplog.text


def test_a_passing_500_costs_no_text_its_vector(server, embedder):
    server.script(Reply(status=500))
    assert np.array_equal(embedder.embed(["some words"]), embedder.embed(["some words"]))


def test_nothing_is_sent_until_retry_after_has_passed(server, embedder):
    server.script(Reply(status=429, headers={"Retry-After": "200"}))
    for message in ("rate-limited", "asked for a pause"):
        with pytest.raises(ServiceUnavailable, match=message):
            embedder.embed(["a"])
    assert len(server.requests) == 1


def test_a_stalled_endpoint_times_out(server):
    server.script(Reply(hang=True))
    with pytest.raises(ServiceUnavailable, match="timeout"):
        RemoteEmbedder(server.url, "small", timeout=0.05).embed(["a"])


def test_a_change_of_width_is_refused(server, embedder):
    assert embedder.width == 32
    server.width = 16
    with pytest.raises(ServiceUnavailable, match="from 32 to 16"):
        embedder.embed(["a"])
