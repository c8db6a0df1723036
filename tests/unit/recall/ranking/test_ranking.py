import random
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from mnemolog.language.terms import exact_ids, terms
from mnemolog.recall.cues import read_cues
from mnemolog.recall.ranking.results import Hit, one_place_each
from mnemolog.schemas.record import Triple
from tests.unit.recall.given import NOW, SUBJECT, memory, recalled, table_of

CHATTER = [memory(100 + n, f"Remark about topic{'abcdefgh'[n]}") for n in range(8)]


def numbers(records, query):
    return [hit.record.number for hit in recalled([*records, *CHATTER], query)]


def test_terms_are_stemmed_folded_and_cut_into_grams():
    assert terms("She BOUGHT the Cafés") == terms("buying cafe")
    assert {"羽毛", "毛球"} <= set(terms("我每周三打羽毛球"))
    assert exact_ids("DT-7821") == exact_ids("ｄｔ7821") != exact_ids("DT-7822")


@pytest.mark.parametrize(
    ("query", "cues"),
    [
        ("What did I just say?", ["just_now"]),
        ("刚才那个多少钱", ["just_now"]),
        ("Where did she live before?", ["past"]),
        ("她以前住在哪里", ["past"]),
        ("What should I do before the meeting?", []),
        ("Which key is used to open it?", []),
        ("What happened last week?", ["period"]),
        ("When did DT-7821 fail?", ["ids", "asks_when"]),
    ],
)
def test_cues(query, cues):
    assert read_cues(query, NOW).names() == cues


def test_an_exact_id_beats_its_near_twin():
    twins = [memory(1, "Order AB-7301 shipped"), memory(2, "Order AB-7302 shipped, shipped at last")]
    assert numbers(twins, "has ab7301 shipped?")[0] == 1


def test_the_answer_after_a_question_is_found_only_in_the_same_session():
    asked = memory(1, "Which breed is your puppy?", session_id="s")
    assert 2 in numbers([asked, memory(2, "A beagle", session_id="s")], "puppy breed")[:2]
    assert 2 not in numbers([asked, memory(2, "A beagle", session_id="t")], "puppy breed")[:2]


def test_the_named_speaker_and_period_come_first():
    said = [memory(1, "I adopted a cat", speaker="Ann"), memory(2, "I adopted a dog", speaker="Bob")]
    assert numbers(said, "What did Ann adopt?")[0] == 1
    dated = [memory(1, "Went hiking", time=NOW - timedelta(7)), memory(2, "Went hiking")]
    assert numbers(dated, "hiking last week")[0] == 1


def test_weights_order_equal_matches_and_bury_no_only_answer():
    for weak in ({"importance": 0.2}, {"confidence": 0.5}, {"time": NOW - timedelta(300)}):
        assert (
            numbers([memory(1, "Locker 5 is mine"), memory(2, "Locker 7 is mine", **weak)], "locker")[0] == 1
        )
    old = memory(1, "My blood type is AB", time=NOW - timedelta(3_000), importance=0.2, confidence=0.7)
    assert numbers([old, memory(2, "Big news today", importance=1.0)], "blood type")[0] == 1


def test_the_newer_statement_ranks_first_unless_the_earliest_is_asked_for():
    older = memory(1, "My marathon record: the marathon record is 4:10", time=NOW - timedelta(9))
    newer = memory(2, "After much training this spring my marathon record became 3:55")
    assert numbers([older, newer], "marathon record")[:2] == [2, 1]
    assert numbers([older, newer], "earliest marathon record")[:2] == [1, 2]


def test_a_correction_stands_above_what_it_corrects():
    wrong = memory(1, "The meeting room is Oak", time=NOW - timedelta(1))
    right = memory(2, "Sorry, make that Elm", type="correction", links=(wrong.id,))
    hits = recalled([wrong, right, *CHATTER], "meeting room Oak", top_k=2)
    assert [(hit.record.number, hit.outdated) for hit in hits[:2]] == [(2, False), (1, True)]


def test_a_possible_change_goes_above_a_turn_and_its_facts_and_marks_neither():
    said = memory(1, "Rome", time=NOW - timedelta(1))
    drawn = {"origins": (said.id,), "time": said.time, "fact": Triple("user", "home", "Rome")}
    fact = memory(2, "The user lives in Rome", key="~home", **drawn)
    later = memory(3, "Turin it is", rule="turn.ahead", links=(said.id, fact.id))
    hits = recalled([said, fact, later], "Where does the user live?")
    assert [(hit.record.number, hit.outdated) for hit in hits] == [(3, False), (2, False)]
    for turn, first in ((replace(later, links=(said.id,)), 3), (replace(later, rule="turn"), 2)):
        assert numbers([said, fact, turn], "Where does the user live?")[0] == first


def test_a_turn_and_its_facts_share_a_place():
    def placed(*records):
        return [hit.record.number for hit in one_place_each([Hit(SUBJECT, one) for one in records], 10)]

    turn, bare = memory(1, "I live in Rome and keep bees"), memory(2, "Rome")
    drawn = {"key": "~home", "fact": Triple("user", "home", "Rome")}
    home, bees = (memory(n, "The user lives in Rome", origins=(turn.id,), **drawn) for n in (3, 4))
    assert placed(home, CHATTER[0], bees, turn) == [1, 100]
    assert placed(home) == [3]
    assert placed(bare, replace(home, origins=(bare.id,))) == [3]
    assert placed(replace(home, status="superseded"), turn) == [3, 1]


def test_a_table_built_by_changes_equals_one_built_at_once():
    chance, current, table = random.Random(3), {}, table_of([])
    for version in range(1, 60):
        number = chance.randrange(15)
        text = " ".join(chance.choices(["red", "green", "blue", "cyan"], k=chance.randint(1, 4)))
        current[number] = memory(number, text, version=version, session_id=chance.choice(["s", "t", None]))
        if chance.random() < 0.2:
            del current[number]
        table = table_of([current[number]] if number in current else [], table, table["number"] == number)
        whole = table_of(current.values())
        assert all(np.array_equal(table[name], whole[name]) for name in ("number", "version"))
        assert sorted(zip(table.term_rows, table.terms, strict=True)) == sorted(
            zip(whole.term_rows, whole.terms, strict=True)
        )


def test_a_wish_or_anothers_fact_is_no_restatement():
    said = memory(1, "I live in Austin", time=NOW - timedelta(1))
    drawn = {"origins": (said.id,), "time": said.time, "fact": Triple("user", "home", "Austin")}
    fact = memory(2, "The user lives in Austin", key="~home", **drawn)
    other = "My parents live in a little town near Paris"
    assert numbers([said, memory(3, other)], "Where do I live?")[0] == 3
    assert numbers([said, memory(3, other, intent="hypothetical")], "Where do I live?")[0] == 1
    assert numbers([said, fact, memory(3, other)], "Where do I live?")[0] == 1
