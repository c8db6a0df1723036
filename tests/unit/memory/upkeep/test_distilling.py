import pytest

from mnemolog.language.chat import ChatModel
from mnemolog.language.tokens import count_tokens
from mnemolog.memory.commands.distil import may_confirm
from mnemolog.memory.commands.overviews import RefreshDerived
from mnemolog.stream_processors.distil import prompt
from mnemolog.stream_processors.distil.grounding import commands_of
from tests.scripted_model import ScriptedModel


def commands(world, part, statement, value, summary="", **more):
    fact = {"statement": statement, "predicate": "has", "object": value, "turns": [1], "confidence": 1} | more
    answer = prompt.ModelAnswer.model_validate({"facts": [fact], "summary": summary})
    return list(commands_of(answer, part, world.policy, world.now))


def distil(world, turn, statement, value, **more):
    [command] = commands(world, [turn], statement, value, **more)
    return world.do(command)


@pytest.mark.parametrize(
    ("said", "statement", "value", "doubt"),
    [
        ("Evenings go to the cello", "I play the cello", "cello", None),
        ("最近每晚都在练大提琴", "我练大提琴", "大提琴", None),
        ("The ward has 12 beds now", "My ward has 12 beds", 12, None),
        ("The ward has 12 beds now", "My ward has 21 beds", 21, "distil.ungrounded"),
        ("Evenings go to the cello", "I play the cello with Marta", "cello", "distil.ungrounded"),
        ("最近每晚都在练大提琴", "我练钢琴", "钢琴", "distil.ungrounded"),
        ("Should I take up the cello?", "I play the cello", "cello", "distil.unsaid"),
        ("I never touch the cello", "I play the cello", "cello", "distil.unsaid"),
        ("My sister plays the cello", "I play the cello", "cello", "distil.unsaid"),
    ],
)
def test_a_fact_must_rest_on_the_users_words(world, said, statement, value, doubt):
    [command] = commands(world, [world.say(said)], statement, value)
    assert command.doubt == doubt


@pytest.mark.parametrize(
    "odd", [{"turns": [0, -1, 99]}, {"turns": []}, {"confidence": 7}, {"entities": [""]}]
)
def test_a_sloppy_answer_still_finds_its_source(world, odd):
    part = [world.say("The ferry left late again"), world.say("Evenings go to the cello")]
    [command] = commands(world, part, "I play the cello", "cello", **odd)
    assert (list(command.sources), command.doubt) == ([part[1].id], None)


def test_a_summary_that_names_a_stranger_is_pending(world):
    turn = world.say("Evenings go to the cello")
    [summary] = commands(world, [turn], "", "", summary="The user plays the cello with Marta.")
    assert world.do(summary).status == "pending"


def test_the_model_never_replaces_the_users_word(world):
    told = world.say("I live in Shanghai")
    [home] = world.state.derived_from(told.id)
    assert distil(world, told, "I live in Shanghai", "Shanghai").status == "rejected"
    held = distil(world, world.say("Unpacking boxes in the Lisbon flat"), "I live in Lisbon", "Lisbon").main
    assert (held.status, held.hold.key, held.hold.against) == ("pending", home.key, (home.id, told.id))
    assert world[home] == home


def test_a_later_value_supersedes_and_an_earlier_one_does_not(world):
    early, late = world.say("Rowing for the Otters this season"), world.say("Now it is rowing for the Herons")
    fields = {"predicate": "rows for", "only_one": True}
    first = distil(world, early, "I row for the Otters", "Otters", **fields).main
    assert distil(world, late, "I row for the Herons", "Herons", **fields).main.id == first.id
    assert distil(world, early, "I row for the Otters", "Otters", **fields).rule == "distil.late"
    assert (world[first].value, world[first].version) == ("Herons", 2)


def test_a_fact_goes_out_of_date_with_its_turn(world):
    turn = world.say("I live in Shanghai")
    fact = distil(world, turn, "Shanghai is home", "Shanghai", predicate="calls home").main
    assert world.do(RefreshDerived(memory_id=fact.id)).changes == ()
    world.say("I moved to Berlin")
    assert world.do(RefreshDerived(memory_id=fact.id)).main.status == "superseded"


def test_a_fact_keeps_its_sources_audience_and_lifetime(world):
    turn = world.say("Evenings go to the cello", "tutor", visibility="shared", shared_with=["music"], ttl=60)
    fact = distil(world, turn, "I practise the cello", "cello").main
    assert (fact.visibility, fact.shared_with, fact.agent_id, fact.ttl) == ("shared", ("music",), "tutor", 60)


def test_a_long_session_is_read_whole_in_parts_that_fit_the_models_context(world):
    turns = [
        world.say(f"The expedition reached waypoint w{n} " + "ridge 山脊 " * (n // 2)) for n in range(150)
    ]
    counts = []
    for context in (4096, 32_000):
        with ScriptedModel() as server:
            server.on_chat = lambda _: '{"facts": []}'
            model = ChatModel(server.url, "small", context_tokens=context)
            parts = list(prompt.parts_of(turns, world.now, prompt.part_tokens(model)))
            for part in parts:
                asked = prompt.INSTRUCTIONS, prompt.transcript(part), prompt.ModelAnswer
                model.complete_json(*asked, max_tokens=prompt.ANSWER_TOKENS)
        assert [turn for part in parts for turn in part] == turns
        for sent in (request.json for request in server.requests):
            assert (
                sum(count_tokens(each["content"]) for each in sent["messages"]) + sent["max_tokens"] < context
            )
        counts.append(len(parts))
    assert counts[0] > 2 * counts[1]


def test_a_short_answer_stays_with_its_question(world):
    question = world.say("Which city did the regatta move to?", role="assistant")
    turns = [
        question,
        world.say("Porto"),
        world.say("The crew trains at dawn daily"),
        world.say("Meh", type="decision"),
    ]
    assert list(prompt.parts_of(turns, world.now, prompt.PART_TOKENS)) == [turns[:3]]


@pytest.mark.parametrize(("confidence", "rule"), [(1, "strict.policy"), (0.1, "distil.unsure+strict.policy")])
def test_a_key_of_the_strict_lane_is_held_whoever_says_it(world, confidence, rule):
    world.set(guard={"strict_keys": ["*/cello"]})
    turn = world.say("Evenings go to the cello")
    held = distil(world, turn, "I practise the cello", "cello", confidence=confidence).main
    assert (held.status, held.hold.rule) == ("pending", rule)
    assert not may_confirm(held, world.say("I practise the cello"))
