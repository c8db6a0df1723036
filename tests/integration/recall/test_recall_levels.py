"""Recent turns, flows, the context, working state, feedback and evaluation."""

import json

import pytest

from mnemolog.infra.wiring import build_cache
from mnemolog.language.tokens import count_tokens
from mnemolog.schemas.errors import InvalidRequest, VersionConflict
from tests.integration.recalling import Tenant, days_ago, source_of


@pytest.fixture(scope="module")
def tenant(stack):
    return Tenant(stack)


def test_just_now_comes_from_valkey_and_then_from_postgres(tenant, user, eventually):
    tenant.say(user, "Show me the blue kettle", "Wrap it as a gift", session_id="s")
    tenant.say(user, "This is another conversation", session_id="t")

    def ask(query="What did I say just now?"):
        return tenant.recall(user, query, session_id="s", explain=True)

    newest_first = ["Wrap it as a gift", "Show me the blue kettle"]
    assert [memory.text for memory in ask().memories] == newest_first
    eventually(lambda: source_of(ask(), "recent") == "valkey")
    cached = ask("我刚才说了什么？")
    assert cached.trace.level == "L1" and [memory.text for memory in cached.memories] == newest_first
    tenant.stack.settle()
    assert "kettle" in ask("Which kettle did I just mention?").memories[0].text

    with tenant.in_process() as (wiring, _):
        cache, subject = build_cache(wiring), wiring.keyring.subjects.find(tenant.name, user)
        assert 0 < cache.client.ttl(cache.key(subject.id)) <= 15 * 60
        assert b"kettle" not in b"".join(cache.client.hvals(cache.key(subject.id)))
    tenant.say(user, "Show me the old teapot", session_id="old", time=days_ago(1))
    old = tenant.recall(user, "What did I say just now?", session_id="old", explain=True)
    assert source_of(old, "recent") == "postgres" and old.memories[0].text == "Show me the old teapot"


def test_caches_change_no_result_and_give_no_stale_version(tenant, user, stack):
    [turn, _] = tenant.say(user, "The sprinkler runs at dawn", "Roses need pruning", session_id="s")
    for number in range(6):
        tenant.say(user, {"key": "valve", "value": f"setting-{number}"})
        tenant.admin.update(turn.memory_id, text=f"The sprinkler is in zone-{number}")
        for level in ("L1", "L2"):
            context = tenant.recall(user, "valve sprinkler", session_id="s", level=level).context
            assert f"setting-{number}" in context and f"zone-{number}" in context
            # The profile may quote the turn as well.
            assert context.count("setting-") == 1
            assert context.count("zone-") == context.count(f"zone-{number}")
    stack.settle()
    for query in ("watering", "What did I just say?", "What was the valve before?"):
        options = {"session_id": "s", "time": days_ago(0)}
        on, off = (tenant.recall(user, query, cache=cache, **options) for cache in (True, False))
        assert on.memories and (on.memories, on.context) == (off.memories, off.context)
    assert source_of(tenant.recall(user, "valve", explain=True), "index") == "process"


def test_entering_a_flow_preloads_what_it_needs(stack, user):
    tenant = Tenant(stack)
    flow = {"triggers": ["money back", "退款"], "keys": ["card"], "key_prefixes": ["order/"]}
    tenant.admin.set_policy({"recall": {"flows": {"refund": flow}}})
    tenant.say(user, {"key": "card", "value": "visa"}, {"key": "order/1", "value": "lamp"}, "Lovely weather")
    tenant.say(user, {"key": "order/9", "value": "hidden"}, visibility="agent", client=tenant.agent("other"))
    for query, options in (("", {"flow": "refund"}), ("I want my money back", {}), ("我要退款", {})):
        answer = tenant.recall(user, query, explain=True, **options)
        assert (answer.trace.level, answer.trace.flow) == ("L3", "refund")
        assert {memory.key for memory in answer.memories[:2]} == {"card", "order/1"}
        assert "hidden" not in answer.context
    tenant.say(user, {"key": "order/2", "value": "desk"}, {"key": "card", "retract": True})
    assert [memory.key for memory in tenant.recall(user, "", flow="refund").memories] == [
        "order/2",
        "order/1",
    ]


def test_the_context_has_its_sections_in_order_and_fits(stack, user):
    tenant = Tenant(stack)
    tenant.say(None, {"key": "tone", "value": "formal"}, visibility="tenant")
    assert "default] tone: formal" in tenant.recall(user, "hello").context
    tenant.say(user, {"key": "tone", "value": "casual"}, {"text": "The boiler may leak", "confidence": 0.3})
    tenant.say(user, *(f"Step {n} of the recipe needs bowl {n}" for n in range(12)), session_id="s")
    tenant.admin.set_state("handoff", "check the invoice", user_id=user)
    stack.settle()
    context = tenant.recall(user, "boiler", session_id="s", top_k=1).context
    assert [line for line in context.splitlines() if line.endswith(":")] == [
        "Profile:",
        "Hand-off note:",
        "Earlier in this conversation, in brief:",
        "Recent turns:",
        "Evidence:",
    ]
    assert "casual" in context and "formal" not in context and "low confidence 0.3" in context
    small = tenant.recall(user, "boiler", session_id="s", max_tokens=60).context
    assert "boiler" in small and count_tokens(small) <= 60


def test_one_audit_entry_names_all_that_the_context_gave(stack, user):
    tenant = Tenant(stack)
    [default] = tenant.say(None, {"key": "tone", "value": "formal"}, visibility="tenant")
    tenant.say(user, {"key": "plan", "value": "gold"}, "The boiler leaks")
    tenant.say(user, "Good to know about that", session_id="s")
    tenant.admin.set_state("handoff", "check the invoice", user_id=user)
    stack.settle()
    answer = tenant.recall(user, "boiler", session_id="s", top_k=1)
    [entry] = [each for each in tenant.admin.audit(kind="read") if each.id == answer.id]
    assert entry.memories[0].id == answer.memories[0].id
    assert len(entry.memories) == answer.context.count("\n- [") == 5
    assert all(each.text in answer.context for each in entry.memories)
    assert [each.id for each in entry.memories if each.is_default] == [default.memory_id]
    assert answer.id in [each.id for each in tenant.admin.audit(kind="read", memory_id=default.memory_id)]
    assert all(each.in_context for each in entry.memories)


@pytest.mark.parametrize("max_tokens", [0, 70])
def test_the_audit_tells_the_results_that_did_not_fit_the_context(stack, user, max_tokens):
    tenant = Tenant(stack)
    tenant.say(None, {"key": "boiler/service", "text": "The boiler is serviced in May"}, visibility="tenant")
    tenant.say(user, "The boiler leaks", "The boiler room is locked", "A boiler part has been ordered")
    answer = tenant.recall(user, "boiler", max_tokens=max_tokens)
    [entry] = [each for each in tenant.admin.audit(kind="read") if each.id == answer.id]
    marks = [each.in_context for each in entry.memories]
    assert marks == [each.text in answer.context for each in entry.memories]
    assert marks.count(False) >= 2 and (True in marks) == bool(max_tokens)


def test_the_profile_follows_each_change(tenant, user):
    def profile():
        return tenant.recall(user, "hello", top_k=1).context.split("Evidence:")[0]

    [plan] = tenant.say(user, {"key": "plan", "value": "gold"})
    assert "gold" in profile()
    tenant.say(user, {"key": "seat", "value": "aisle"})
    assert "gold" in profile() and "aisle" in profile()
    tenant.admin.delete(plan.memory_id)
    assert "gold" not in profile()


def test_task_state_swaps_and_stays_out_of_search(tenant, user):
    client = tenant.admin
    assert client.set_state("step", "packing", user_id=user, expected_version=0, ttl=600).expires_at
    with pytest.raises(VersionConflict):
        client.set_state("step", "lost", user_id=user, expected_version=0)
    client.set_state("step", "shipping", user_id=user, expected_version=1)
    assert client.state("step", user_id=user).value == "shipping"
    assert client.state("step", user_id=user, session_id="s") is None
    assert tenant.recall(user, "step shipping").context == ""
    for options in ({"include_working": True}, {"filters": {"kind": "working"}}):
        assert [one.value for one in tenant.recall(user, "step", **options).memories] == ["shipping"]
    client.set_state("handoff", "call back", user_id=user, session_id="first")
    assert "call back" in tenant.agent("next").recall("hello", user_id=user, session_id="second").context
    assert client.delete_state("step", user_id=user) and client.state("step", user_id=user) is None


def test_mood_lives_sealed_in_valkey_until_the_session_ends_or_the_user_is_erased(tenant, user, eventually):
    client = tenant.admin
    for session in ("s", "t"):
        client.set_session_state({"mood": "furious"}, user_id=user, session_id=session)
    assert client.session_state(user_id=user, session_id="s") == {"mood": "furious"}
    with tenant.in_process() as (wiring, _):
        cache, subject = build_cache(wiring), wiring.keyring.subjects.find(tenant.name, user)
        keys = cache.keys_of(subject.id)
        assert len(keys) == 2
        assert all(cache.client.ttl(key) > 0 and b"furious" not in cache.client.get(key) for key in keys)
        with wiring.database.connection() as connection:
            assert not connection.execute("SELECT FROM log WHERE subject = %s", (subject.id,)).rowcount
        client.end_session(user_id=user, session_id="s")
        assert client.session_state(user_id=user, session_id="s") == {}
        tenant.say(user, "The parcel is late", session_id="t")
        eventually(lambda: len(cache.keys_of(subject.id)) == 2)
        erasure = client.erase(user_id=user)
        assert {receipt.sink: receipt.count for receipt in erasure.receipts}["cache"] == 2
        assert cache.keys_of(subject.id) == set()


def test_feedback_moves_the_ranking(tenant, user, stack):
    tenant.say(
        user, "The side gate code is written on the shed", "The back gate code is written on the fence"
    )
    stack.settle()

    def ask():
        return tenant.recall(user, "Where is the gate code written?", explain=True)

    answer = ask()
    first, second = answer.memories[:2]
    tenant.admin.feedback(answer.id, used=[second.id], wrong=[first.id])
    moved = ask()
    assert [memory.id for memory in moved.memories[:2]] == [second.id, first.id]
    tenant.admin.feedback(answer.id, used=[second.id], wrong=[first.id])
    assert ask().memories[0].importance == moved.memories[0].importance > second.importance
    tenant.admin.feedback(moved.id, reply=f"I found this: {second.text}.")
    assert ask().memories[0].importance > moved.memories[0].importance
    with pytest.raises(InvalidRequest, match="only memories that this recall returned"):
        tenant.admin.feedback(answer.id, used=["0" * 32])


def test_evaluate_writes_a_threshold_that_recall_applies(stack, user, tmp_path):
    tenant = Tenant(stack)
    tenant.admin.set_policy({"recall": {"max_tokens": 500}})
    texts = {"tea": "The oolong is in the top cupboard", "bike": "The bicycle has a flat tyre"}
    tenant.say(user, *({"id": id, "text": text} for id, text in texts.items()))
    stack.settle()
    unrelated = "Who won the 1966 Nobel prize for chemistry?"
    labels = {"Where is the oolong?": ["tea"], "What is wrong with the bicycle?": ["bike"], unrelated: []}
    file = tmp_path / "questions.jsonl"
    lines = [json.dumps({"query": query, "expected": ids, "intent": "home"}) for query, ids in labels.items()]
    file.write_text("\n".join(lines))
    environment = {"MNEMOLOG_URL": stack.url, "MNEMOLOG_API_KEY": tenant.key}
    before = [act.op for act in tenant.admin.audit(kind="act")].count("policy.set")
    assert "Nothing was written" in stack.cli("evaluate", file, "--user", user, env=environment).stdout
    command = ("evaluate", file, "--user", user, "--apply", "--json")
    [scores] = json.loads(stack.cli(*command, env=environment).stdout)["intents"]
    assert scores["chosen"]["f1"] == 1 and len(scores["grid"]) == 80
    written = {"max_tokens": 500, "thresholds": {"home": scores["chosen"]["threshold"]}}
    assert tenant.admin.policy() == {"recall": written}
    assert [act.op for act in tenant.admin.audit(kind="act")].count("policy.set") == before + 1
    assert tenant.texts(user, unrelated, intent="home") == [] != tenant.texts(user, unrelated)
    with pytest.raises(InvalidRequest, match="no threshold was written"):
        tenant.admin.evaluate([{"user_id": user, "query": "oolong", "expected": ["typo"]}], apply=True)
