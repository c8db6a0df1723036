"""A scanner finds just what its patterns find one by one. Every run draws the same examples."""

import random

import pytest
import re2

from mnemolog.language.scanner import Scanner, places

ATOMS = ("a", "b", "c", "ab", " ", "好", r"\b", r"\w", "[a|(]", r"\(", r"\|", "^", "$", "b?", "c+", "a{2}")
GAPS = (".*", "[^,]*", "[^,c]{1,3}", r"(?:\w+ )*", r"(?: [\w-]+)+", r"[\w ]*?")


def pattern(draw, depth=2):
    def item():
        chance = draw.random()
        if depth and chance < 0.3:
            times = draw.choice(("", "", "", "?", "*", "{2}"))
            return f"{draw.choice(('(', '(?:'))}{pattern(draw, depth - 1)}){times}"
        return draw.choice(GAPS if chance > 0.85 else ATOMS)

    lengths = [draw.randint(depth == 2, 4) for _ in range(draw.randint(1, 3))]
    return "|".join("".join(item() for _ in range(length)) for length in lengths)


@pytest.mark.parametrize("seed", range(40))
def test_rewriting_changes_no_match(seed):
    draw = random.Random(seed)
    sources = [pattern(draw) for _ in range(20)]
    scanner, alone = Scanner(sources), [re2.compile(source.encode()) for source in sources]
    for _ in range(60):
        text = "".join(draw.choices("aabbc  ,好(|\n", k=draw.randrange(14))).encode()
        assert places(scanner.scan(text)) == [place for place, one in enumerate(alone) if one.search(text)]


def test_a_lead_alone_is_no_match():
    scanner = Scanner(["", r"\b(?:add|put) .* away\b"])
    assert [scanner.scan(text) for text in (b"put it away", b"put it down", b"away, put it")] == [2, 0, 0]


def test_flags_are_refused():
    with pytest.raises(ValueError, match=r"cannot have \(\?i"):
        Scanner(["(?i)a|b"])
