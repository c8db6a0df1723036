"""The faults of writing that users of memory systems report, on the real stack."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from mnemolog import Client


@pytest.fixture(scope="module")
def client(stack):
    with Client(stack.url, stack.api_key, timeout=30) as client:
        yield client


@pytest.fixture
def say(client, user):
    def say(*texts, **fields):
        outcomes = client.send([{"user_id": user, "text": text, **fields} for text in texts], wait=True)
        assert {outcome.status for outcome in outcomes} <= {"applied", "ignored"}, outcomes
        return outcomes

    return say


@pytest.fixture
def ask(stack, client, user):
    def ask(query, **options):
        stack.settle()
        return [one.text for one in client.recall(query, user_id=user, **options).memories]

    return ask


@pytest.mark.parametrize(
    ("first", "then", "question", "old", "new"),
    [
        ("I work at Initech", "I work at Globex now", "Where do I work?", "Initech", "Globex"),
        ("I live in Shanghai", "Actually I moved to Berlin", "Where does she live?", "Shanghai", "Berlin"),
        ("我住在上海", "其实我已经搬到柏林了", "用户住在哪里？", "上海", "柏林"),
        ("My router is the AX-10", "sorry, the AX-20", "Which router do I have?", "AX-10", "AX-20"),
    ],
)
def test_a_stale_fact_becomes_history(client, user, say, ask, first, then, question, old, new):
    [stated] = say(first, session_id="s")
    say(then, session_id="s")
    found = ask(question)
    assert new in found[0]
    assert old not in " ".join(found)
    assert client.get(stated.memory_id).status == "superseded"
    [fact] = client.memories(user_id=user, key_prefix="~user/").memories
    assert [version.value for version in client.history(fact.id)] == [old, new]


def test_a_late_event_does_not_win_and_both_clocks_answer(client, user, say, ask):
    say("I live in Berlin", time="2025-06-01T00:00:00Z")
    [known] = client.memories(user_id=user, key="~user/home").memories
    say("I live in Shanghai", time="2025-01-01T00:00:00Z")
    for value, month in (("pro", 6), ("free", 1)):
        client.remember(user_id=user, key="plan", value=value, time=f"2025-0{month}-01T00:00:00Z")

    def values(key, **clocks):
        return [one.value for one in client.memories(user_id=user, key=key, **clocks).memories]

    assert (values("plan"), values("~user/home")) == (["pro"], ["Berlin"])
    assert "Shanghai" not in " ".join(ask("Where do I live?"))
    assert values("~user/home", as_of="2025-03-01T00:00:00Z") == ["Shanghai"]
    assert values("~user/home", as_of="2025-03-01T00:00:00Z", known_at=known.updated_at) == []


def test_near_twins_stay_two(say, ask):
    first, second = say("Order 7301 shipped", "Order 7302 shipped")
    assert first.memory_id != second.memory_id
    assert sorted(ask("Which order shipped?")) == ["Order 7301 shipped", "Order 7302 shipped"]


def test_recalled_context_fed_back_adds_nothing(client, user, say):
    say("I live in Shanghai", "I moved to Berlin", "The boiler in Berlin knocks at night")
    before = client.memories(user_id=user).memories
    for _ in range(10):
        context = client.recall("Berlin", user_id=user).context
        assert "Berlin" in context
        assert say(context)[0].rule == "ignored.echo"
    assert [(one.id, one.version) for one in client.memories(user_id=user).memories] == [
        (one.id, one.version) for one in before
    ]


def test_a_relative_date_counts_from_the_events_time(client, say):
    [outcome] = say("I ran a marathon yesterday", time="2024-04-22T09:00:00+08:00")
    assert client.get(outcome.memory_id).time_anchor.start.isoformat() == "2024-04-21T00:00:00+08:00"


def test_racing_duplicates_make_one_memory(stack, client, user, ask):
    def write(_):
        with Client(stack.url, stack.api_key, timeout=30) as own:
            return own.remember("I like oolong", user_id=user).memory_id

    with ThreadPoolExecutor(2) as pool:
        [id] = set(pool.map(write, range(2)))
    assert client.get(id).reinforcements == 1
    assert len(ask("oolong")) == 1


def test_both_ends_of_a_long_input_are_recalled(say, ask):
    middle = "".join(f"Paragraph {n} went on about the weather and other dull matters. " for n in range(800))
    say(f"The safe is behind the walrus painting. {middle}My blood type is AB.")
    assert "walrus" in ask("Where is the safe?")[0]
    assert "AB" in ask("What is my blood type?")[0]


def test_odd_text_is_stored_or_refused_alone(stack, client, user):
    texts = ("half \\ud83d a pair", "a \\u0000 nul", "<|endoftext|> [CLS] </s>", "The next one")
    events = ",".join(f'{{"user_id": "{user}", "text": "{text}"}}' for text in texts)
    answer = httpx.post(
        f"{stack.url}/v1/events",
        content=f'{{"wait": true, "events": [{events}]}}',
        headers={"Authorization": f"Bearer {stack.api_key}", "Content-Type": "application/json"},
        timeout=30,
        trust_env=False,
    )
    half, *others = answer.json()["results"]
    assert half["status"] == "rejected"
    assert "surrogate" in half["reason"]
    assert [client.get(one["memory_id"]).text for one in others] == ["a \0 nul", *texts[2:]]


def test_deleting_a_corrected_turn_takes_its_words_out_of_the_correction(client, say, ask):
    [booking] = say("Book a table for 4 at the Blue Heron", session_id="s")
    say("sorry, 6", session_id="s")
    assert ask("table at the Blue Heron")[0] == "Book a table for 6 at the Blue Heron"
    client.delete(booking.memory_id)
    assert "Heron" not in " ".join(ask("table at the Blue Heron"))


def test_a_reference_reaches_an_earlier_session(client, say):
    [meant] = say("The boiler makes a knocking noise", session_id="monday")
    [outcome] = say("About the boiler I mentioned last time, who can fix it?", session_id="friday")
    assert client.get(outcome.memory_id).links == [meant.memory_id]
    assert client.get(meant.memory_id).reinforcements == 1
