"""What may be quoted from a turn. A cut must never change what was said."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemolog.perception.reader.sentences import says_nothing, sentences


def quotable(text):
    return [text[each.start : each.end] for each in sentences(text) if each.quotable]


@pytest.mark.parametrize(
    "text",
    [
        "Our billing address is 12 Park Row, Leeds LS1 5HD",
        "I see Dr. Rao in St. Louis, e.g. on Jan. 5.",
        "I weigh 72.5 kg and my site is example.com.",
        "I moved to the U.S. in May.",
        "If I get the job, I'm moving to Paris.",
        "I'm moving to Paris. If I get the job.",
        "I eat everything. Except peanuts.",
        "I love my job... on the days when it ends early.",
        "I am not allergic to\npeanuts.",
        "My allergies:\n- peanuts\n- shellfish",
        'She wrote "I quit. I live in Porto now." and left.',
        "No kids, no pets.",
        "I miss my friend Diana, who moved to Rome.",
        "I can see what you mean, as I do yoga.",
        "我儿子才两岁，还不会说话。",
        "我什么都吃。除非里面有花生。",
        "不吃辣，也不喝酒",
    ],
)
def test_a_statement_is_kept_whole(text):
    assert quotable(text) == [text]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("nope. i work at the library. you?", ["nope.", "i work at the library."]),
        ("Oh wow, yeah, I have two dogs, what about you?", ["I have two dogs"]),
        ("i love dogs do you have any ?", ["i love dogs"]),
        ("I'm vegan, can you suggest a dinner?", ["I'm vegan"]),
        ("哈哈，我是老师，你呢？", ["我是老师"]),
        ("我住在北京。我有两只猫！", ["我住在北京。", "我有两只猫！"]),
        ("I use Vim.\n```\nI am root.\n```\nI like it.", ["I use Vim.", "I like it."]),
        ("I live in Leeds\nI have a cat", ["I live in Leeds", "I have a cat"]),
    ],
)
def test_interjections_questions_and_code_are_left_out(text, expected):
    assert quotable(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "If I move to Paris, what should I pack?",
        "I'm pregnant?",
        "I'm a doctor. Just kidding!",
        "我是医生。开玩笑的",
    ],
)
def test_what_is_asked_or_taken_back_cannot_be_quoted(text):
    assert not sentences(text)[0].quotable


def test_a_sentence_that_points_back_is_marked():
    text = "I have a dog. His name is Rex. This year I turn 30. 他五岁。"
    assert [each.dependent for each in sentences(text)] == [False, True, False, True]


@pytest.mark.parametrize(
    ("text", "dependent"),
    [
        ("I painted this after a trip.", True),
        ("I really loved it there.", True),
        ("Mother Teresa is from Albania.", True),
        ("Hello Kevin.", True),
        ("I'm always here for you!", True),
        ("Since I was 17 or so.", True),
        ("我喜欢它。", True),
        ("I will try it the next time I am in town.", True),
        ("I love autumn so I am planning a few.", True),
        ("I bought this car last year.", False),
        ("Just adopted a puppy!", False),
        ("Both of my parents are dead.", False),
        ("在北京上班", False),
    ],
)
def test_a_sentence_stands_alone_only_if_it_says_who_and_what(text, dependent):
    assert [each.dependent for each in sentences(text)] == [dependent]


def test_interjections_alone_say_nothing():
    assert all(map(says_nothing, ["", "Thanks!", "oh ok, thank you", "好的，谢谢"]))
    assert not any(map(says_nothing, ["sorry 910", "no kids", "Ohio", "不吃辣"]))


@pytest.mark.parametrize("word", ["ha", "哈", "oh ", "好的", "same here ", "really ", ", what ", "a. ", '"'])
def test_a_repeated_word_does_not_hang_the_patterns(word):
    text = f"{word * 200}x I have a dog"
    assert not says_nothing(text)
    last = sentences(text)[-1]
    assert (last.words[-12:], last.dependent, last.doubtful) == ("I have a dog", False, False)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from([*'.!?,:\n "。，？我', "```", "oh", "I am", "do you", "if ", "Dr", "..."])))
def test_sentences_are_in_order_and_hold_words(pieces):
    text, done = "".join(pieces), 0
    for each in sentences(text):
        assert done <= each.start < each.end <= len(text)
        assert text[each.start : each.end] == text[each.start : each.end].strip()
        done = each.end
