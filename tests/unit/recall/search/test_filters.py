import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from mnemolog.recall.cache import table
from mnemolog.recall.search.filters import narrow, pushed_down
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.filters import parse_filter
from mnemolog.sinks.milvus import VectorFilter
from mnemolog.sinks.tags import tags_of
from tests.unit.recall.given import NOW, SUBJECT, memory


@pytest.mark.parametrize(
    ("found", "test", "passes"),
    [
        (10, {"$gte": 10}, True),
        (9, {"$gte": 10}, False),
        ("10", {"$gte": 10}, False),
        (10.0, 10, True),
        (True, 1, False),
        (["a", "b"], "b", True),
        (["a", "b"], {"$ne": "b"}, False),
        (None, None, True),
        (3, {"$in": [1, "3"]}, False),
        (5, {"$gt": 1, "$lt": 5}, False),
    ],
)
def test_comparisons_are_typed(found, test, passes):
    record = memory(1, "x", metadata={"a": {"b": found}})
    assert parse_filter({"metadata.a.b": test}).matches(record) is passes


@pytest.mark.parametrize(
    "filters",
    [
        {"secret": 1},
        {"metadata.secret": {"$like": "secret"}},
        {"kind": "secret"},
        {"time": "secret"},
        {"importance": "secret"},
        {"$or": []},
        {"key": ["secret"]},
        {"$and": [{"key": "secret"}] * 101},
    ],
)
def test_a_bad_filter_is_refused_without_its_text(filters):
    with pytest.raises(InvalidRequest, match=r"^filters: ") as raised:
        parse_filter(filters)
    assert "secret" not in str(raised.value)


def test_no_store_refuses_a_memory_that_passes_and_an_exact_answer_is_right():
    chance = random.Random(1)
    times = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    choices = {"agent_id": "ab", "intent": ["a", "b", None], "session_id": ["a", "b", None]}
    choices |= {
        "kind": ["episodic", "semantic"],
        "status": ["active", "superseded"],
        "importance": [0.1, 0.9],
    }
    records = [
        replace(
            memory(number, "x", time=chance.choice(times), entities=tuple(chance.sample("AbC", number % 3))),
            expires_at=chance.choice([None, NOW - timedelta(1)]),
            **{field: chance.choice(values) for field, values in choices.items()},
        )
        for number in range(40)
    ]
    rows = table.EMPTY.changed(SUBJECT, [(record, 1, b"") for record in records])
    records = [records[number] for number in rows["number"]]
    choices |= {"entities": "aBz", "status": ["active", "expired"]}

    def draw(depth):
        if depth and chance.random() < 0.6:
            return {chance.choice(["$and", "$or"]): [draw(depth - 1) for _ in range(chance.randint(1, 3))]}
        if chance.random() < 0.2:
            return {"time": {chance.choice(["$gt", "$gte", "$lt", "$lte"]): chance.choice(times).isoformat()}}
        field = chance.choice(list(choices))
        one, other = chance.choice(choices[field]), chance.choice(choices[field])
        return {field: chance.choice([one, {"$ne": one}, {"$in": [one, other]}])}

    for _ in range(400):
        test = parse_filter(filters := draw(2))
        passing = [test.matches(record, NOW) for record in records]
        mask, exact = narrow(test, rows, SUBJECT, NOW)
        assert mask.tolist() == passing if exact else mask[passing].all(), filters
        where = pushed_down(test, SUBJECT, VectorFilter(audiences=None))
        for record in (record for record, passes in zip(records, passing, strict=True) if passes):
            assert record.kind in (where.kinds or [record.kind]), filters
            assert record.agent_id in (where.agents or [record.agent_id]), filters
            assert (where.since or times[0]) <= record.time < (where.until or NOW), filters
            assert all(set(group) & set(tags_of(SUBJECT, record)) for group in where.any_tags), filters
