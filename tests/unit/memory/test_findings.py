"""From the learned reader's readings to the profile. The readings are given, so no model runs."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from mnemolog.memory.findings import Earlier, findings_of, is_readable
from mnemolog.memory.state import Decision
from mnemolog.perception.reader import LIKELY, SURE, Reading, Statement
from mnemolog.perception.sentences import sentences
from mnemolog.recall.profile import current_entries
from mnemolog.recall.profile_fields import filled_fields
from mnemolog.schemas.profile import ProfilePolicy
from mnemolog.schemas.record import FINDING, Change
from tests.unit.memory.in_process import Memories


class Read(Memories):
    def command(self, turn, topic="hobbies", about="user", replaces=0.0):
        """Takes every sentence for a statement, and every earlier text to be replaced with this chance."""
        found = [
            Statement(a, a + len(turn.text[a:b].rstrip()), about, topic, 0.9) for a, b in sentences(turn.text)
        ]
        newest = self.active()[::-1]
        earlier = Earlier(
            [one for one in newest if not one.key], [one for one in newest if one.intent == FINDING]
        )
        reading = Reading(tuple(found), 1.0 if replaces else 0.0)
        return findings_of(
            turn, reading, "u", self.policy, lambda: earlier, lambda _, old: [replaces] * len(old)
        )

    def run(self, command):
        return self.apply(command.decide(self.state, self.prepare("-")[1]))

    def read(self, text, topic="hobbies", about="user", replaces=0.0, **fields):
        turn = self.say(text, **fields).main
        if is_readable(turn) and (command := self.command(turn, topic, about, replaces)):
            self.run(command)
        return self.records[turn.id]

    def set(self, record, **fields):
        self.apply(Decision("applied", (Change("amended", replace(record, **fields)),)))

    def entries(self):
        def read(ids):
            return filter(None, map(self.state.by_id, ids))

        return list(current_entries(self.records.values(), read, "u", self.now))

    def profile(self):
        return [one.record.text for one in self.entries()]


@pytest.fixture
def talk():
    return Read()


def test_a_finding_quotes_its_turn_and_inherits_from_it(talk):
    turn = talk.read("I keep bees.", visibility="agent", source="tool", ttl=600, session_id="s")
    [entry] = talk.entries()
    inherited = ("text", "source", "visibility", "agent_id", "session_id", "time", "expires_at", "sources")
    assert [getattr(entry.record, name) for name in inherited] == [getattr(turn, name) for name in inherited]
    assert (entry.public().key, entry.topic, entry.about) == (None, "hobbies", "user")
    talk.now += timedelta(minutes=11)
    assert talk.profile() == []


def test_the_command_holds_none_of_the_turns_words(talk):
    assert b"bees" not in talk.command(talk.say("I keep bees.").main).encode()


@pytest.mark.parametrize("change", [{"text": "I keep ants."}, {"status": "deleted"}, {"status": "pending"}])
def test_a_finding_whose_turn_has_changed_is_rejected(talk, change):
    turn = talk.say("I keep bees.").main
    command = talk.command(turn)
    talk.set(turn, **change)
    assert (talk.run(command).status, talk.profile()) == ("rejected", [])


def test_other_peoples_words_are_not_quoted(talk):
    talk.read("I keep bees. Please proofread this letter:\nI breed horses. I sail.")
    talk.read("I breed horses.", role="assistant")
    talk.read('{"hobby": "I sail"}', role="tool")
    assert talk.profile() == ["I keep bees."]


def test_a_checked_fact_stands_for_a_sentence_that_says_no_more(talk):
    talk.read("I live in Leeds.", "home")
    assert talk.profile() == ["The user lives in Leeds"]


def test_a_quotation_goes_with_the_value_of_a_fact_in_it(talk):
    talk.read("I live in Leeds with my two cats. I keep bees.")
    assert len(talk.profile()) == 3
    talk.read("I moved to Porto")
    assert talk.profile() == ["The user lives in Porto", "I keep bees."]


@pytest.mark.parametrize(
    ("address", "move", "stays"),
    [
        ("My address is 12 Park Row, Leeds", "I moved to Porto", False),
        ("我的地址是北京市朝阳区建国路88号", "我搬到上海了", False),
        ("My address is 12 Park Row, Leeds", "I moved to Leeds", True),
        ("My address is 12 Park Row, Leeds", "I moved to England", True),
        ("My address is 12 Oxford Road", "I moved to Porto", True),
    ],
)
def test_an_address_goes_with_a_move_to_another_city(talk, address, move, stays):
    talk.say(address)
    talk.say(move)
    assert ("~user/address" in [one.record.key for one in talk.entries()]) == stays


def test_a_sure_replacement_hides_the_earlier_statement_while_its_turn_exists(talk):
    first = talk.read("I work at the library.", "work")
    later = talk.read("I quit, and wait tables now.", "work", replaces=SURE)
    assert (talk.profile(), later.corrects) == ([later.text], (first.id,))
    talk.set(later, status="deleted")
    assert talk.profile() == [first.text]


def test_a_replaced_statement_returns_when_it_is_said_again(talk):
    first = talk.read("I work at the library.", "work")
    talk.read("I quit, and wait tables now.", "work", replaces=SURE)
    talk.say(first.text)
    assert first.text in talk.profile()


def test_where_it_is_unsure_both_show_the_newer_first(talk):
    first = talk.read("I work at the library.", "work")
    later = talk.read("I wait tables these days.", "work", replaces=LIKELY)
    assert talk.profile() == [later.text, first.text]
    assert (later.follows, later.corrects, later.links) == ((first.id,), (), ())


@pytest.mark.parametrize("other", [{"speaker": "Ben"}, {"source": "inference"}, {"visibility": "agent"}])
def test_nobody_else_replaces_a_statement(talk, other):
    first = talk.read("I work at the library.", "work")
    later = talk.read("I quit, and wait tables now.", "work", replaces=SURE, **other)
    assert (first.text in talk.profile(), later.corrects) == (True, ())


def test_one_sentence_of_two_turns_is_one_entry(talk):
    turns = [talk.read(f"I keep bees. {other}") for other in ("I sail.", "I knit.")]
    [entry] = [one for one in talk.entries() if "bees" in one.record.text]
    assert set(entry.sources) == {turn.event_id for turn in turns}


def test_whom_an_entry_is_about(talk):
    talk.read("My mom knits.", about="relative")
    talk.read("My dad paints.", about="relative", speaker="Ada")
    talk.read("I sail.", speaker="Ada")
    talk.say("我爸有糖尿病")
    assert {one.about for one in talk.entries()} == {"mother", "Ada's father", "Ada", "father"}


def test_an_allergy_is_not_pushed_down_by_talk(talk):
    talk.say("I'm allergic to penicillin")
    for number in range(20):
        talk.read(f"I go to physio group {number}.", "health")
    talk.read("I keep bees.")
    assert "The user is allergic to penicillin" in talk.profile()[:2]
    assert "I keep bees." in talk.profile()[:5]


def test_what_else_is_an_entry(talk):
    talk.read("From now on, always answer in French")
    talk.say("Remember that the spare key is under the mat")
    talk.say(key="plan/tier", value="pro")
    talk.say('{"order_id": 5821, "status": "shipped"}', role="tool")
    for other in (
        "Remind me to call the vet",
        "Where is order 7301?",
        "Heart rate is 64",
        "Do you remember that?",
    ):
        talk.say(other)
    assert [one.topic for one in talk.entries()] == ["instructions", "notes", "facts", "status"]


def test_advice_to_remember_is_no_note(talk):
    talk.say("That sounds hard. Remember that you are not alone.")
    talk.say("Remember that you are not alone.", speaker="Ada")
    talk.say("Thanks! Please remember that the spare key is under the mat")
    assert talk.profile() == ["Thanks! Please remember that the spare key is under the mat"]


def test_the_tenants_fields_are_typed_or_null(talk):
    for text in (
        "I'm 34 years old",
        "I'm allergic to eggs and kiwi",
        "My budget is $2.5k",
        "My birthday is 3 May",
    ):
        talk.say(text)
    talk.say(key="tier", value="GOLD")
    talk.say(key="joined", value="May 3rd, 2021")
    talk.read("I keep bees.")
    fields = {
        "age": {"key": "~user/age", "type": "integer"},
        "allergies": {"key": "~user/allergy/*", "type": "list"},
        "budget": {"key": "~user/budget", "type": "number"},
        "born": {"key": "~user/birthday", "type": "date"},
        "joined": {"key": "joined", "type": "date"},
        "tier": {"key": "tier", "choices": ["silver", "gold"]},
        "level": {"key": "tier", "type": "integer"},
        "hobbies": {"topic": "hobbies", "type": "list"},
        "city": {"key": "~user/home"},
    }
    assert filled_fields(ProfilePolicy(fields=fields).fields, talk.entries())[0] == {
        "age": 34,
        "allergies": ["kiwi", "eggs"],
        "budget": 2500,
        "born": None,
        "joined": "2021-05-03",
        "tier": "gold",
        "level": None,
        "hobbies": ["I keep bees."],
        "city": None,
    }
