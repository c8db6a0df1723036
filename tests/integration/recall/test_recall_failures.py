"""Recall with a configured model, and without a model, the embedder, Milvus or Valkey."""

import pytest

from mnemolog.language.models import RemoteEmbedder
from tests.integration.recalling import Tenant
from tests.scripted_model import Reply, ScriptedModel


@pytest.fixture(scope="module")
def tenant(stack):
    tenant = Tenant(stack)
    tenant.say("ann", "The beagle chewed the sofa", "The boiler is leaking", session_id="s")
    tenant.say(
        "ann", "A PRIVATE boiler note", session_id="s", visibility="agent", client=tenant.agent("other")
    )
    stack.settle()
    return tenant


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server


def test_a_model_rewrites_and_sums_up_from_what_the_caller_may_see(tenant, model):
    model.script(Reply("Is the boiler leaking?"), Reply("It leaks."), Reply(status=400), Reply(hang=True))
    asked = {"user_id": "ann", "session_id": "s", "explain": True}
    with tenant.in_process(MNEMOLOG_CHAT_URL=model.url, MNEMOLOG_CHAT_MODEL="any") as (_, recall):
        answer = recall(**asked, query="And that?", rewrite=True, summarize=True, timeout=60)
        assert (answer.trace.rewritten, answer.summary) == ("Is the boiler leaking?", "It leaks.")
        assert "boiler" in answer.memories[0].text and answer.degraded == []
        prompts = [request.json["messages"][-1]["content"] for request in model.requests]
        assert all("boiler is leaking" in prompt and "PRIVATE" not in prompt for prompt in prompts)

        answer = recall(**asked, query="sofa", rewrite=True, summarize=True, timeout=1)
    assert "sofa" in answer.memories[0].text and answer.summary is None and "model" in answer.degraded


def test_a_model_that_is_not_configured_is_named(tenant):
    assert tenant.recall("ann", "sofa", summarize=True).degraded == ["model"]


@pytest.mark.parametrize("reply", [Reply(hang=True), Reply(status=500)])
def test_without_the_embedder_keywords_answer(tenant, model, reply):
    """A hanging endpoint is released only when the test ends."""
    model.on_embed = lambda request: reply
    with tenant.in_process() as (wiring, recall):
        wiring.embedders.get = lambda *_: RemoteEmbedder(model.url, "any")
        answer = recall(user_id="ann", query="sofa")
    assert answer.degraded == ["embedder"] and "sofa" in answer.memories[0].text


def test_a_recall_says_when_it_may_have_missed_a_memory_that_has_no_vector_yet(tenant, user, stack):
    with stack.stopped("embed"):
        tenant.say(user, "The beagle chewed a shoe", "Rain is expected", "The bus was late")
        assert tenant.recall(user, "dog", top_k=1).degraded == ["vectors"]
        everything = tenant.recall(user, "dog")
        assert everything.degraded == [] and "beagle" in everything.context
    stack.settle()
    assert tenant.recall(user, "dog", top_k=1).degraded == []


def test_without_milvus_and_valkey_postgres_answers_and_a_stale_index_returns_nothing(
    tenant, user, stack, eventually
):
    [doomed, _] = tenant.say(user, "The kitten broke a vase", "Rain is expected", session_id="s")
    stack.settle()
    tenant.recall(user, "cat", session_id="s")
    try:
        stack.stop("sinks")
        tenant.admin.delete(doomed.memory_id)
        stale = tenant.recall(user, "kitten", session_id="s")
        assert stale.degraded == [] and "Rain" in stale.context and "kitten" not in stale.context

        stack.stop("milvus", "valkey")
        answer = tenant.recall("ann", "What did the dog destroy?", session_id="s", cache=False)
        assert answer.degraded == ["milvus"] and "beagle" in answer.memories[0].text
        eventually(lambda: "milvus" in tenant.recall("ann", "sofa").degraded)
        answer = tenant.recall("ann", "What did the dog destroy?", session_id="s")
        assert "valkey" in answer.degraded
        assert "beagle" in answer.memories[0].text and "PRIVATE" not in answer.context
        assert tenant.texts("ann", "What did I just say?", session_id="s")[0] == "The boiler is leaking"
    finally:
        stack.start()
    eventually(lambda: tenant.recall("ann", "sofa", session_id="s").degraded == [])
