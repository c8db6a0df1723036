"""What the classifier makes of a turn's own words, before anything is known of earlier turns."""

import re

from mnemolog.perception.classifier import amending, chances, models
from mnemolog.perception.lexicon.notions import notions
from mnemolog.perception.perceived import Part, Wording
from mnemolog.perception.rules.passage import Passage
from mnemolog.schemas.event import Event

# The classifier has learnt from short turns, and a long one holds telling words by chance. So beyond
# `SHORT_BYTES` the log-odds of a plain turn rise with each byte, and a longer turn is left to the rules.
SHORT_BYTES, DOUBT, MAX_BYTES = 60, 0.05, 160
# From this chance of a change or a correction on, the earlier turns are worth loading.
WORTH_A_LOOK = 0.06
SURELY_PLAIN = 0.97
STEM = 4

# A word, a number, or any other character, which in Chinese is a word or half of one.
_TOKEN = re.compile(r"[a-z]+|0|\S")
_NUMBER = re.compile(r"[\d二两三四五六七八九十](?:(?<=\d)(?:[\d,.:]*\d)?|[一二两三四五六七八九十百千万]*)")
_NAME = re.compile(r" (?<=[a-z,] )[A-Z][a-z]+")


def wording_of(passage: Passage, event: Event, part: Part) -> Wording | None:
    size = len(passage.text.encode())
    if part.stated is not None or size > MAX_BYTES:
        return None
    scores = models()["wording"].scores(wording_signs(passage, event, part))
    scores[0] += DOUBT * max(size - SHORT_BYTES, 0)
    chance = chances(scores)
    return Wording(scores, chance[0] >= SURELY_PLAIN, amending(chance) >= WORTH_A_LOOK)


def wording_signs(passage: Passage, event: Event, part: Part) -> set[str]:
    """Words, pairs of them, their beginnings and ends, and their notions."""
    text = _NAME.sub(" NAME", passage.text).lower().replace("'", "")
    tokens = _TOKEN.findall(_NUMBER.sub("0", text))
    signs = {*tokens, *map(" ".join, zip(["<s>", *tokens], [*tokens, "</s>"], strict=True))}
    for token in tokens if part.language == "en" else ():
        if len(token) > STEM:
            signs.add(token[:STEM] + "-")
            signs.add("-" + token[-2:])
    signs.update(notions(part.language).signs(text))
    signs.add("role:agent" if event.role in ("assistant", "tool") else "role:user")
    signs.add(f"short:{part.language}" if len(tokens) < 8 else part.language.upper())
    return signs
