"""Takes one statement out of a turn's text, and leaves the rest. Gives "" if nothing is left."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from mnemolog.language import sameness
from mnemolog.language.terms import words
from mnemolog.memory.talk.facts import pieces, without
from mnemolog.schemas.record import Record, Triple

DELETED = "[deleted]"
# An echo has at least this share of a statement's words, and in a reply at most so many of its own.
_ECHOED_SHARE, _OWN_WORDS = 0.75, 2
# A longer turn is an essay or code. Only its words about "I" are echoed, and only those about "you" echo.
_SHORT_BYTES = 300
_CLAUSE_END = re.compile(
    r"(?:[,.:](?=\s|$)|[;!?，。；：！？\n—])[,.;:!?，。；：！？—\s]*|(?=因为|既然)"
    r"| (?=(?:since|because|given that|as you|and I|so I|but)\b)"
)
_SELF = re.compile(r"\b(?:i|my|me|we|our)\b|我", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_ACKNOWLEDGEMENTS = """
    ok okay yes sure alright great perfect got noted understood thanks thank sorry hear see remember keep mind
    record save update confirm say mention tell told let know right
    好 行 嗯 谢 收到 明白 了解 知道 已经 记住 记下 记录 会 说 提到 更新 确认
"""


def without_fact(turn: Record, fact: Triple) -> str:
    """Where the fact's words cannot be parted from others, only its value goes."""
    text = turn.text
    if not (fact.object and (fact.object in text or sameness.mentions(text, fact.object))):
        return text
    if (rest := without(turn, fact, strictly=True)) is not None and not sameness.mentions(rest, fact.object):
        return rest
    value, wanted = re.escape(fact.object), words(fact.object)
    masked = re.sub(rf"(?<![a-z\d]){value}(?![a-z\d])", DELETED, text, flags=re.IGNORECASE)
    if masked == text:
        # The value was put in another form, as "diabetic" for "diabetes".
        masked = _WORD.sub(lambda found: found[0] if wanted.isdisjoint(words(found[0])) else DELETED, text)
    return "" if masked == text else masked


def without_quotation(turn: Record, quotation: str) -> str:
    before, *others = turn.text.split(quotation)
    return _joined([before, *(after.lstrip(" ,.;!?，。；！？") for after in others)]) if others else turn.text


def statements_in(text: str) -> list[str]:
    """The clauses that an assistant may repeat. A question is none: its answer is the assistant's own."""
    sentences = (one for one in re.findall(sameness.SENTENCE, text) if sameness.is_asserted(one))
    clauses = (part for one in sentences for a, b in pieces(one) for part in _clauses(one[a:b]))
    is_short = len(text.encode()) <= _SHORT_BYTES
    return [one for one in clauses if _SELF.search(one) or (is_short and len(_content(one)) > 1)]


def said_nowhere_in(statements: Sequence[str], texts: Sequence[str]) -> list[str]:
    said = [words(clause) for text in set(texts) for clause in statements_in(text)]
    wanted = {statement: _content(statement) for statement in statements}
    return [one for one, own in wanted.items() if own and not any(_has_most_of(each, own) for each in said)]


def without_echoes(turn: Record, statements: Sequence[str], *, is_reply: bool) -> str:
    """`turn` is an assistant's. A reply to the statements' own turn counts as an echo more readily."""
    wanted = {one: _content(one) for one in statements}
    said = set[str]().union(*wanted.values())
    personal = {word for one, own in wanted.items() if _SELF.search(one) for word in own}
    is_short = len(turn.text.encode()) <= _SHORT_BYTES

    def is_echo(clause: str) -> bool:
        own = _content(clause)
        new = own - said
        repeats = max((len(each) for each in wanted.values() if _has_most_of(own, each)), default=0)
        if not sameness.is_asserted(clause):
            return is_reply and repeats > 0 and not new
        if repeats and sameness.addresses_listener(clause):
            return len(new) <= min(repeats, _OWN_WORDS if is_reply else 1)
        # "OK, the key is at number 12", or "Got it, Leeds."
        return is_reply and is_short and not new and bool(repeats or own & personal)

    kept: list[str] = []
    clauses = _clauses(turn.text)
    for clause in clauses:
        if not is_echo(clause):
            kept.append(clause)
        elif kept and not _content(kept[-1]) and kept[-1].rstrip().endswith((",", "，", ":", "：")):
            kept.pop()  # the "Got it," that led up to it
    return turn.text if kept == clauses else _joined(kept)


def _clauses(text: str) -> list[str]:
    """They cover the text."""
    ends = sorted({0, len(text), *(found.end() for found in _CLAUSE_END.finditer(text))})
    return [text[start:end] for start, end in pairwise(ends)]


def _content(text: str) -> set[str]:
    return words(text) - _acknowledgements()


def _has_most_of(clause: set[str], wanted: set[str]) -> bool:
    return len(wanted & clause) >= _ECHOED_SHARE * len(wanted)


def _joined(stretches: Sequence[str]) -> str:
    text = "".join(stretches).strip(" \n,;，；")
    return text if _content(text) else ""


@cache
def _acknowledgements() -> frozenset[str]:
    return frozenset(words(_ACKNOWLEDGEMENTS))
