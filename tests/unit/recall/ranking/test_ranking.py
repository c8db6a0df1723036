import random
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from mnemolog.language.terms import exact_ids, terms
from mnemolog.recall.ranking.calibration import Scale
from mnemolog.recall.ranking.results import Hit, one_place_each
from mnemolog.recall.ranking.scores import Ranking, Vectors
from mnemolog.recall.search.hybrid import first_pass
from mnemolog.schemas.record import FINDING, Triple
from tests.unit.memory.in_process import Memories
from tests.unit.recall.given import NOW, SUBJECT, candidates, context_of, memory, query_of, recalled, table_of

CHATTER = [memory(100 + n, f"Remark about topic{'abcdefgh'[n]}") for n in range(8)]


def numbers(records, query):
    return [hit.record.number for hit in recalled([*records, *CHATTER], query)]


def test_terms_are_stemmed_folded_and_cut_into_grams():
    assert terms("She BOUGHT the Cafés") == terms("buying cafe")
    assert {"羽毛", "毛球"} <= set(terms("我每周三打羽毛球"))
    assert exact_ids("DT-7821") == exact_ids("ｄｔ7821") != exact_ids("DT-7822")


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


def lead_of_soup(embedded, zone="UTC", rice_closer_by=0.0):
    """Two dinners on two days, of which those in `embedded` have their vector."""
    dinners = [memory(1, "Dinner was soup", time=NOW - timedelta(1)), memory(2, "Dinner was rice")]
    query = query_of("What was dinner yesterday?", time=NOW + timedelta(hours=8), timezone=zone)
    first = first_pass(query, candidates(dinners, query))
    numbers, rice = first.rows["number"], 0.8 + rice_closer_by
    asked, *own = np.array([[1, 0, 0], [0.8, 0.6, 0], [rice, 0, (1 - rice**2) ** 0.5]], np.float32)
    places = np.flatnonzero(np.isin(numbers, embedded))
    vectors = Vectors(asked, places, np.array(own)[numbers[places] - 1], Scale(1.0, asked[None]))
    soup, rice = Ranking(first, vectors).total[np.argsort(numbers)]
    return soup - rice


@pytest.mark.parametrize("embedded", [[1], [2], [1, 2]])
def test_a_memory_gains_nothing_by_having_no_vector_yet(embedded):
    assert lead_of_soup(embedded) == pytest.approx(lead_of_soup([]), abs=0.02)


def test_the_day_asked_about_outweighs_a_slightly_closer_vector_from_the_day_after():
    assert lead_of_soup([1, 2], rice_closer_by=0.02) > 0 > lead_of_soup([1, 2], "Asia/Shanghai")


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


def test_a_correction_comes_with_what_it_corrects_and_above_it():
    wrong = memory(1, "The meeting room is Oak", time=NOW - timedelta(2))
    right = memory(2, "Sorry, make that Elm", corrects=(wrong.id,), time=NOW - timedelta(1))
    last = memory(3, "No, Ash", corrects=(right.id,))
    hits = recalled([wrong, right, last, *CHATTER], "meeting room Oak", top_k=3)
    assert [hit.record.number for hit in hits] == [3, 2, 1]
    context = context_of([wrong, right, *CHATTER], "meeting room Oak")
    assert "corrected later] The meeting" in context and context.count("corrected later") == 1
    hidden = replace(right, visibility="agent")
    assert "corrected later" not in context_of([wrong, hidden], "meeting room Oak")


def test_what_may_replace_a_result_goes_above_it_with_its_own_score_and_pushes_nothing_out():
    said = memory(1, "The user lives in Rome", time=NOW - timedelta(1))
    later = memory(2, "Turin it is", follows=(said.id,))
    first, second = recalled([said, later], "Where does the user live?")
    assert (first.record, second.record) == (later, said) and first.score < second.score
    assert [hit.record for hit in recalled([said, later], "Where does the user live?", top_k=1)] == [said]
    assert "corrected" not in context_of([said, later], "Where does the user live?")


def test_what_may_replace_a_result_stays_below_it_if_it_has_another_id_than_the_query():
    said = memory(1, "Pump DT-7821 is checked on Monday", time=NOW - timedelta(1))
    assert numbers([said, memory(2, "Pump DT-7822 passed", follows=(said.id,))], "dt7821")[0] == 1
    assert numbers([said, memory(2, "That pump is due Friday", follows=(said.id,))], "pump dt7821")[0] == 2


def test_what_may_replace_a_result_stays_below_it_if_it_is_from_another_time_than_the_query():
    said = memory(1, "Dinner was soup", time=NOW - timedelta(1))
    both = [said, memory(2, "Dinner was rice", follows=(said.id,))]
    assert [numbers(both, query)[0] for query in ("What was dinner yesterday?", "What was dinner?")] == [1, 2]


def test_links_move_nothing():
    trunk = memory(1, "The main branch is called trunk.", time=NOW - timedelta(1))
    other = memory(2, "Actually the CI cache key was wrong.", type="correction", links=(trunk.id,))
    first, second = recalled([trunk, other], "What is the main branch?")
    assert first.record == trunk and second.score < 0.8 * first.score


def test_a_long_turn_is_one_result_by_its_best_part_and_its_context_has_what_stands_around_it():
    texts = ["Roses like sun. Water them", " at dawn. Prune roses in March,", " never in frost. Roses rest."]
    parts = [memory(n, text, event_id="long", session_id="s") for n, text in enumerate(texts, 1)]
    hits = recalled([*parts, *CHATTER], "When do I prune roses?")
    assert hits[0].record == parts[1] and [hit.record.event_id for hit in hits].count("long") == 1
    assert "".join(texts) in context_of(parts, "When do I prune roses?")


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("Which novel did you recommend?", "assistant"),
        ("Which novel did I say I liked?", "user"),
        ("你推荐过哪本小说？", "assistant"),
        ("我说过喜欢哪本小说？", "user"),
    ],
)
def test_the_query_says_whose_words_are_wanted(query, first):
    said = [
        memory(1, "I liked the novel Emma, can you recommend a novel? 我喜欢这本小说，推荐一本", role="user"),
        memory(2, "If you liked that novel, try Middlemarch. 喜欢的话试试这本小说", role="assistant"),
    ]
    assert recalled(said, query)[0].record.role == first


def test_a_list_question_gets_turns_of_several_sessions():
    said = [memory(n, f"Chess club round{n}", session_id="a") for n in range(1, 5)]
    said += [memory(9, "Rowing club, early on cold mornings", session_id="b", time=NOW - timedelta(300))]
    results = recalled(said, "What are my clubs?")
    penalties = sorted(-hit.explanation["variety"] for hit in results if hit.record.session_id == "a")
    assert penalties == pytest.approx([0, 0.3, 0.6, 0.9])
    assert 9 in [hit.record.number for hit in recalled(said, "What are my clubs?", top_k=4)]
    assert 9 not in [hit.record.number for hit in recalled(said, "What is my club?", top_k=4)]


def test_a_finding_leads_to_its_turn_by_its_topic_and_is_no_result():
    turn, other = memory(1, "Pottery calms me"), memory(2, "Traffic delays me")
    finding = memory(3, turn.text, key="~finding/1", intent=FINDING, origins=(turn.id,), topic="hobbies")
    assert [hit.record.number for hit in recalled([turn, other], "What are my hobbies?")] == [2, 1]
    assert [hit.record.number for hit in recalled([turn, other, finding], "What are my hobbies?")] == [1, 2]


def test_a_sentence_with_many_ids_shows_once():
    text = "Orders 4411, 4412, 4413 and tickets TK-1001 and TK-1002 are about one pallet"
    user = Memories()
    user.say(text, time=NOW)
    records = list(user.records.values())
    assert len(records) > 1
    assert context_of(records, "Which pallet is order 4412 on?").count("one pallet") == 1
    assert len(recalled(records, "order 4412", filters={"kind": "semantic"})) == 1


def test_a_spike_under_a_key_is_recalled():
    user = Memories()
    for value in (60, 61, 60):
        user.say(key="drum/temp", value=value)
    user.say(key="drum/temp", value=96, type="value_spike")
    assert recalled(list(user.records.values()), "drum temp")[0].record.value == 96


@pytest.mark.parametrize("query", ["What did I work on yesterday?", "我昨天做了什么工作？"])
def test_the_context_says_when_nothing_is_from_the_period(query):
    notes = [memory(days, f"Worked on draft{days} 工作", time=NOW - timedelta(days)) for days in (8, 30, 45)]
    stored_query = memory(2, query, time_anchor=query_of(query).cues.period)
    context = context_of([*notes, stored_query], query)
    assert "Nothing is stored from 2025-06-17." in context and "draft" not in context
    context = context_of([*notes, memory(1, "Fixed the gate", time=NOW - timedelta(1))], query)
    assert "Nothing" not in context and "gate" in context


def test_a_date_with_no_year_is_the_latest_that_has_a_memory():
    said = [memory(1, "Fixed the gate", time=NOW.replace(year=2023, month=3, day=5))]
    assert "gate" in context_of(said, "What did I do on 5 March?")
    assert "from 2025-03-05." in context_of(said, "What did I do on 5 March this year?")
    assert "from 2025-03-06." in context_of(said, "What did I do on 6 March?")


@pytest.mark.parametrize(
    "query", ["What should I cook tomorrow?", "I ran yesterday. What can I cook?", "What can I cook today?"]
)
def test_a_period_that_is_not_asked_about_hides_nothing(query):
    context = context_of([memory(1, "I cannot cook with nuts", time=NOW - timedelta(90))], query)
    assert "nuts" in context and "Nothing" not in context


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
        assert all(np.array_equal(table[name], whole[name]) for name in ("number", "version", "new_terms"))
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
