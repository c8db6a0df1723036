"""Ranking, filters, the two clocks and visibility, through the HTTP API."""

from datetime import UTC, datetime

import pytest

from mnemolog.recall.query import Sizes
from mnemolog.schemas.errors import InvalidRequest
from tests.integration.recalling import Tenant, days_ago, source_of

LIFE = (
    "I live in Berlin",
    "I'm allergic to peanuts",
    "Our beagle chewed through the sofa",
    "Pump DT-7821 overheated twice",
    "Pump DT-7822 passed its inspection",
    "我每周三打羽毛球",
    "我妈妈有高血压",
    "I play the cello on Sundays",
)


@pytest.fixture(scope="module")
def tenant(stack):
    tenant = Tenant(stack)
    tenant.say("life", *({"id": f"e{n}", "text": text, "metadata": {"n": n}} for n, text in enumerate(LIFE)))
    stack.settle()
    return tenant


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Where does she live?", 0),
        ("What did the dog destroy?", 2),
        ("dt7821", 3),
        ("DT-7822", 4),
        ("羽毛球", 5),
        ("她母亲身体怎么样？", 6),
        ("Which musical instrument?", 7),
    ],
)
def test_keywords_ids_and_meaning_find_the_source_turn(tenant, query, expected):
    answer = tenant.recall("life", query)
    assert answer.degraded == []
    assert (answer.memories[0].event_id, answer.memories[0].metadata) == (f"e{expected}", {"n": expected})
    scores = [memory.score for memory in answer.memories]
    assert scores[0] == max(scores)


def test_a_turn_and_its_fact_have_one_place(tenant):
    assert sorted(memory.event_id for memory in tenant.recall("life", "Berlin", top_k=50).memories) == [
        f"e{n}" for n in range(len(LIFE))
    ]


def test_explain_gives_the_parts_and_the_path(tenant):
    answer = tenant.recall("life", "peanuts", explain=True, cache=False)
    parts = dict(answer.memories[0].explanation)
    total, _, _ = parts.pop("total"), parts.pop("cosine"), parts.pop("coverage")
    assert sum(parts.values()) == pytest.approx(total, abs=0.01)
    assert parts["keywords"] > 0 and parts["vector"] > 0
    assert answer.trace.level == "L2"
    assert source_of(answer, "vectors") == "milvus"
    assert tenant.recall("life", "peanuts").trace is None


def test_one_threshold_keeps_answers_and_empties_unrelated_queries(tenant):
    for query in ("Where does she live?", "羽毛球", "DT-7821"):
        assert tenant.texts("life", query, threshold=0.5)
    for query in ("Who won the 1966 Nobel prize for chemistry?", "宋代的科举制度"):
        assert tenant.texts("life", query, threshold=0.5) == []


def test_the_context_says_when_nothing_is_relevant_and_starts_the_same(tenant):
    unrelated, related = (tenant.recall("life", query) for query in ("Explain quantum chromodynamics", "dog"))
    start, evidence = unrelated.context.split("Evidence:\n")
    assert unrelated.memories and evidence.startswith("- [none] No stored") and evidence.count("\n") == 1
    assert "Berlin" in start and related.context.startswith(start) and "beagle" in related.context
    old = tenant.recall("life", "What did I do on 3 May 2021?", explain=True)
    assert "Nothing is stored from 2021-05-03." in old.context and old.trace.period.start.day == 3


def test_the_reranker_drops_what_is_irrelevant(tenant):
    answer = tenant.recall("life", "What food is she allergic to?", rerank=True, explain=True, timeout=120)
    assert answer.degraded == []
    assert answer.memories[0].event_id == "e1" and "reranker" in answer.memories[0].explanation
    assert "e4" not in [memory.event_id for memory in answer.memories]


def test_an_unknown_user_has_nothing(tenant, user):
    answer = tenant.recall(user, "anything")
    assert (answer.memories, answer.context, answer.degraded) == ([], "", [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"filters": {"colour": "red"}}, "unknown field"),
        ({"filters": {"time": {"$gte": "yesterday"}}}, "offset"),
        ({"flow": "nowhere"}, "no such flow"),
        ({"level": "L3"}, "needs a flow"),
    ],
)
def test_a_bad_request_names_its_cause(tenant, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        tenant.recall("life", "x", **options)


def test_filters_are_typed_and_come_before_the_cut(tenant, user):
    crowd = [{"text": f"Printer jam report {n}", "metadata": {"score": 9}} for n in range(60)]
    odd = {
        "text": "The garden needs rain",
        "metadata": {"score": 10},
        "intent": "chat",
        "entities": ["Garden"],
    }
    tenant.say(user, *crowd, {"text": "Printer out of toner", "metadata": {"score": "10"}})
    tenant.say(user, odd, session_id="s", time=days_ago(30), client=tenant.agent("gardener"))
    for filters in (
        {"metadata.score": {"$gte": 10}},
        {"intent": "chat"},
        {"entities": "garden"},
        {"agent_id": {"$ne": "main"}},
        {"time": {"$lt": days_ago(20).isoformat()}},
        {"$or": [{"session_id": "s"}, {"metadata.score": 11}]},
    ):
        assert tenant.texts(user, "printer jam", top_k=2, filters=filters) == [odd["text"]], filters
    for filters in ({"metadata.score": 12}, {"intent": "none"}):
        assert tenant.texts(user, "printer jam", filters=filters) == [], filters


def test_milvus_applies_the_filter_for_a_user_too_large_to_list(tenant, user, stack):
    tags = {"session_id": "s", "intent": "pets", "entities": ["Rex"], "time": days_ago(9), "kind": "episodic"}
    tenant.say(user, "The beagle chewed a shoe", **tags)
    tenant.say(
        user, "A dog was barking", "Puppies are for sale", client=tenant.agent("other"), kind="semantic"
    )
    stack.settle()
    filters = {**tags, "entities": "REX", "time": {"$lte": tags["time"].isoformat()}, "agent_id": "main"}
    with tenant.in_process(Sizes(few_vectors=0)) as (_, recall):
        answer = recall(user_id=user, query="dog", filters=filters, explain=True, timeout=60)
    assert [memory.text for memory in answer.memories] == ["The beagle chewed a shoe"]
    assert [(step.count, step.source) for step in answer.trace.steps if step.name == "vectors"] == [
        (1, "milvus")
    ]


def test_a_large_users_vectors_move_into_the_process_and_find_the_same(tenant, eventually):
    sizes = Sizes(nearest=1, by_keywords=0, sample=2, few_vectors=0, cached_records=0)
    asked = {
        "user_id": "life",
        "query": "dog",
        "top_k": 1,
        "time": days_ago(0),
        "explain": True,
        "timeout": 60,
    }
    with tenant.in_process(sizes) as (_, recall):
        first = recall(**asked)
        eventually(lambda: source_of(recall(**asked), "vectors") == "process")
        assert source_of(first, "vectors") == "milvus" and recall(**asked).memories == first.memories


def test_several_subjects_and_ids_that_look_like_patterns(tenant):
    for name in ("li_na", "li-na", "li", "%"):
        tenant.say(name, "The bearing is noisy")
    Tenant(tenant.stack).say("li", "The bearing was replaced")
    for name in ("li_na", "li", "%"):
        found = tenant.recall(name, "bearing").memories
        assert [(memory.user_id, memory.text) for memory in found] == [(name, "The bearing is noisy")]
    answer = tenant.admin.recall("bearing", user_ids=["li", "li-na", "nobody", "li"])
    assert sorted(memory.user_id for memory in answer.memories) == ["li", "li-na"]
    assert "(li-na) The bearing" in answer.context


def test_yesterday_is_the_callers(tenant, user):
    tenant.say(user, {"id": "soup", "text": "Dinner was soup", "time": "2024-04-20T10:00:00Z"})
    tenant.say(user, {"id": "rice", "text": "Dinner was rice", "time": "2024-04-21T10:00:00Z"})
    tenant.stack.settle()
    for query in ("What was dinner yesterday?", "昨天 dinner"):
        for zone, expected in (("UTC", "soup"), ("Asia/Shanghai", "rice")):
            answer = tenant.recall(user, query, time="2024-04-21T20:00:00Z", timezone=zone)
            assert answer.memories[0].event_id == expected


def test_the_stale_fact_comes_only_for_a_question_about_the_past(tenant, user):
    tenant.say(user, "I work at Initech", time=days_ago(400))
    tenant.say(user, "I work at Globex now")
    tenant.stack.settle()
    now = tenant.recall(user, "Where does she work?")
    assert "Globex" in now.memories[0].text and "Initech" not in now.context
    past = tenant.recall(user, "Where did she work before?")
    assert "Initech" in past.memories[0].text and past.memories[0].status == "superseded"
    assert "superseded] " in past.context
    assert (
        "Initech" not in tenant.recall(user, "Where did she work before?", include_superseded=False).context
    )


def test_the_two_clocks(tenant, user):
    tenant.say(user, {"key": "plan", "value": "gold", "time": "2024-06-01T00:00:00Z"})
    before_the_late_event = datetime.now(UTC)
    tenant.say(user, {"key": "plan", "value": "basic", "time": "2024-01-01T00:00:00Z"})

    def values(**clocks):
        return [memory.value for memory in tenant.recall(user, "plan", **clocks).memories]

    assert values() == values(as_of="2024-07-01T00:00:00Z") == ["gold"]
    assert values(as_of="2024-03-01T00:00:00Z") == ["basic"]
    assert values(as_of="2023-03-01T00:00:00Z") == []
    assert values(as_of="2024-03-01T00:00:00Z", known_at=before_the_late_event) == []
    assert values(known_at=before_the_late_event) == ["gold"]


def test_nothing_expired_retracted_deleted_or_erased_comes_back(tenant, user):
    gone = tenant.say(user, "parcel gone", "parcel kept", {"key": "parcel", "value": "gone"}, session_id="s")[
        0
    ]
    tenant.say(user, {"text": "parcel soon gone", "ttl": 3_600}, session_id="s")
    moments = [days_ago(0)]
    with tenant.in_process(clock=lambda _: moments[-1]) as (_, recall):
        asked = {"user_id": user, "query": "parcel", "timeout": 60}
        assert len(recall(**asked).memories) == 4
        tenant.admin.delete(gone.memory_id)
        tenant.say(user, {"key": "parcel", "retract": True})
        moments.append(days_ago(-1))
        for level in ("L1", "L2"):
            answer = recall(**asked, session_id="s", level=level)
            assert [memory.text for memory in answer.memories] == ["parcel kept"]
            assert "gone" not in answer.context
        expired = recall(**asked, filters={"status": "expired"})
        assert [memory.text for memory in expired.memories] == ["parcel soon gone"]
    assert "parcel gone" not in tenant.texts(user, "parcel", include_superseded=True)
    tenant.admin.erase(user_id=user, wait=False)
    assert tenant.recall(user, "parcel", session_id="s").context == ""


def test_an_agent_sees_only_its_audience_and_no_hidden_neighbour_moves_a_score(tenant, user, stack):
    owner, friend, stranger = (tenant.agent(name) for name in ("owner", "friend", "stranger"))
    talk = {"session_id": "s", "client": owner}
    tenant.say(user, "The vault opens at nine", "Lunch was good", **talk)
    stack.settle()
    options = {"user_id": user, "session_id": "s", "time": datetime.now(UTC), "timeout": 20}
    before = stranger.recall("vault code", **options)
    tenant.say(
        user,
        "What is the vault code, PRIVATE?",
        {"key": "vault", "value": "PRIVATE"},
        visibility="agent",
        **talk,
    )
    tenant.say(user, "The vault code is SHARED", visibility="shared", shared_with=["friend"], **talk)
    stack.settle()
    for client, allowed in ((owner, {"PRIVATE", "SHARED"}), (friend, {"SHARED"}), (stranger, set())):
        for extra in (
            {},
            {"level": "L1"},
            {"cache": False},
            {"include_superseded": True},
            {"as_of": days_ago(0)},
        ):
            whole = client.recall("vault code", **options, **extra).model_dump_json()
            assert {word for word in ("PRIVATE", "SHARED") if word in whole} == allowed, extra
    after = stranger.recall("vault code", **options)
    assert (after.memories, after.context) == (before.memories, before.context)


def test_both_ends_of_a_long_text_can_be_recalled(tenant, user):
    filler = " ".join(f"Paragraph {n} goes on about nothing much at all." for n in range(1_000))
    tenant.say(user, f"The spare key is under the geranium. {filler} The boiler was serviced by Okonkwo.")
    tenant.stack.settle()
    assert "geranium" in tenant.recall(user, "Where is the spare key?").context
    assert "Okonkwo" in tenant.recall(user, "Who serviced the boiler?").context
