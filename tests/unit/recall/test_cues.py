import pytest

from mnemolog.perception.reader.reading import TOPICS
from mnemolog.recall import cue_words
from mnemolog.recall.cues import MAX_PASSAGES, read_cues
from tests.unit.recall.given import NOW, memory, recalled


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
        ("What are her hobbies?", ["lists"]),
        ("她去过哪些城市？", ["lists"]),
        ("What was the wine you suggested?", ["words of assistant"]),
        ("What did you say when I asked about tax?", ["words of assistant"]),
        ("Can you recommend a wine? Do you need more?", []),
        ("你能推荐一本书吗", []),
        ("Did I mention my sister?", ["words of user"]),
        ("Summarize the project", ["lists", "words of both"]),
    ],
)
def test_cues(query, cues):
    assert read_cues(query, NOW).names() == cues


def test_each_of_the_readers_topics_can_be_asked_for():
    assert set(cue_words.TOPICS) == set(TOPICS)


@pytest.mark.parametrize("asking", ["Where is the spare key?", "Tell me where the spare key is."])
def test_the_middle_of_a_long_query_counts(asking):
    filler = " ".join(f"Clause {word} concerns delivery." for word in ["alpha", "beta", "gamma"] * 30)
    query = f"{filler} {asking} {filler}"
    said = [memory(1, "The spare key is under the mat"), *(memory(n, f"Remark{n} here") for n in range(2, 9))]
    assert len(query) > 5_000 and recalled(said, query)[0].record.number == 1
    assert any(asking in passage for passage in read_cues(query, NOW).passages())
    assert len(read_cues(query * 30, NOW).passages()) <= MAX_PASSAGES + 1
