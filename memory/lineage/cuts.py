"""Takes one statement out of a turn's text, and leaves the rest. Gives "" if nothing is left."""

import re
from collections.abc import Sequence
from functools import cache

from mnemolog.language import sameness
from mnemolog.language.terms import words
from mnemolog.memory.talk.outdated import pieces, without
from mnemolog.schemas.record import Record, Triple

DELETED = "[deleted]"
# An echo has at least this share of a statement's words.
_ECHOED_SHARE = 0.75
_CLAUSE = re.compile(r"(?:[^,.;:!?，。；：！？\n—]|[,.:](?=\S))+[,.;:!?，。；：！？\n—\s]*")
_SELF = re.compile(r"\b(?:i|my|me|we|our)\b|我", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]+")
_ACKNOWLEDGEMENTS = """
    ok okay yes sure alright great perfect got noted understood thanks thank sorry see remember keep mind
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
    """The clauses that an assistant may repeat. The answer to a question is its own statement."""
    sentences = (one for one in re.findall(sameness.SENTENCE, text) if sameness.is_asserted(one))
    clauses = (part for one in sentences for a, b in pieces(one) for part in _CLAUSE.findall(one[a:b]))
    return [clause for clause in clauses if words(clause) - _acknowledgements()]


def said_nowhere_in(statements: Sequence[str], texts: Sequence[str]) -> list[str]:
    said = [words(clause) for text in set(texts) for clause in statements_in(text)]
    wanted = {statement: words(statement) - _acknowledgements() for statement in statements}
    return [one for one, own in wanted.items() if own and not any(_has_most_of(each, own) for each in said)]


def without_echoes(turn: Record, statements: Sequence[str], *, is_reply: bool) -> str:
    """`turn` is an assistant's. A reply to the statements' own turn counts as an echo more readily."""
    text, wanted = turn.text, {one: words(one) - _acknowledgements() for one in statements}
    said = set[str]().union(*wanted.values())
    personal = {word for one, own in wanted.items() if _SELF.search(one) for word in own}

    def is_echo(clause: str) -> bool:
        own = words(clause) - _acknowledgements()
        new, addressed = own - said, sameness.addresses_listener(clause)
        if not is_reply and (len(new) > addressed or not sameness.is_asserted(clause)):
            return False
        if any(_has_most_of(own, each) for each in wanted.values()):
            return not new or addressed
        return is_reply and not new and bool(own & personal)  # "Got it, Leeds."

    rest, end = [], 0
    for found in _CLAUSE.finditer(text):
        if is_echo(found[0]):
            # The "Got it," that led up to it goes too.
            before = text[end : found.start()]
            rest.append(before if words(before) - _acknowledgements() else "")
            end = found.end()
    return _joined([*rest, text[end:]]) if rest else text


def _has_most_of(clause: set[str], wanted: set[str]) -> bool:
    return len(wanted & clause) >= _ECHOED_SHARE * len(wanted)


def _joined(stretches: Sequence[str]) -> str:
    text = "".join(stretches).strip(" \n,;，；")
    return text if words(text) - _acknowledgements() else ""


@cache
def _acknowledgements() -> frozenset[str]:
    return frozenset(words(_ACKNOWLEDGEMENTS))
