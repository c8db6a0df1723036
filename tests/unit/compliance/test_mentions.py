"""Which memories name a person."""

from datetime import UTC, datetime

import pytest

from mnemolog.compliance.mentions import names_any, pattern_of
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.record import Record, Triple

TIMES = dict.fromkeys(("time", "created_at", "updated_at"), datetime(2026, 3, 1, tzinfo=UTC))


def names(term, text="", **fields):
    record = Record(
        id="0" * 32, number=1, version=1, text=text, agent_id="a", event_id="e", **TIMES, **fields
    )
    return names_any(record, pattern_of(["someone else", term]))


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("Bob", "my brother BOB is ill"),
        (" bob ", "It was Bob's idea"),
        ("Bob", "write to bob85@example.com"),
        ("Bob", "我哥哥Bob病了"),
        ("Bob", "Ｂｏｂ called"),
        ("王伟", "我同事王伟明天出差"),
        ("Jose Nunez", "José\nNúñez called"),
        ("Bob Smith", "bob.smith@example.com"),
        ("O'Neil", "Ask O’Neil"),
        ("+44 7700 900123", "his number is 44-7700-900-123."),
        ("user-12", "ticket of user-12, closed"),
        ("a+b@x.com", "a+b@x.com"),
    ],
)
def test_a_name_is_found_however_it_is_written(term, text):
    assert names(term, text)


@pytest.mark.parametrize(
    ("term", "text"),
    [("Bob", "Bobby ate a kebob"), ("user-12", "user-123"), ("900123", "7700900123"), ("a.c", "abc")],
)
def test_a_part_of_a_longer_word_or_number_is_not_a_mention(term, text):
    assert not names(term, text)


@pytest.mark.parametrize(
    "fields",
    [
        {"key": "contacts/bob"},
        {"value": {"kin": [{"name": "Bob"}]}},
        {"metadata": {"bob": True}},
        {"speaker": "Bob"},
        {"fact": Triple("user", "brother", "Bob")},
    ],
)
def test_every_field_that_a_writer_fills_is_read(fields):
    assert names("bob", "A note", **fields) and not names("ann", "A note", **fields)


@pytest.mark.parametrize("term", [" ", "*", "-"])
def test_a_term_that_would_match_anything_is_refused(term):
    with pytest.raises(InvalidRequest, match="a letter or a digit"):
        pattern_of([term])
