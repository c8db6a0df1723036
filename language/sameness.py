"""Whether two statements say the same, or conflict, in English and Chinese.

Vectors cannot tell: "allergic to peanuts" lies nearer to "allergic to walnuts" than to most of its own
paraphrases. So vectors choose the pairs, and the words decide. Where in doubt, two statements differ.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import combinations, pairwise
from typing import Literal

from mnemolog.language import sameness_words as words
from mnemolog.language.terms import terms
from mnemolog.language.terms_words import IRREGULAR_FORMS

Conflict = Literal["negation", "number", "value"]

# Longer texts are not single facts, and are never compared.
MAX_CHARS = 400
# A clause says a fact if it has all of the fact's value and this share of its other words.
_SAID_SHARE = 0.5
_BARE_EXTRAS = 2

_HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_TOKEN = re.compile(
    rf"[{words.CHINESE_NUMERALS}]+|[{_HAN}]|-?[a-z]*\d(?:[a-z\d]|[-_.,:/](?=[a-z\d]))*"
    rf"|[^\W_{_HAN}]+|[^\w\s.,;:!'\"()、。-]"
)
_REWRITES = [(re.compile(pattern), f" {word} ") for pattern, word in words.REWRITES]
_NUMBER = re.compile(rf"\d|^[{words.CHINESE_NUMERALS}]")


def says_the_same(one: str, other: str) -> bool:
    """The same words but for fillers and synonyms, with every id, number and negation, in the same roles."""
    if max(len(one), len(other)) > MAX_CHARS:
        return False
    first, second = _tokens(one), _tokens(other)
    content = sorted(_content(first))
    return (
        bool(content)
        and content == sorted(_content(second))
        and _numbers(first) == _numbers(second)
        and not _swapped(first, second)
        # What a negation applies to hangs on the order.
        and (words.NOT not in content or _content(first) == _content(second))
    )


def conflict(one: str, other: str, ids: Collection[str] = ()) -> Conflict | None:
    """How two statements about one thing cannot both hold. `ids` are known to name things."""
    if max(len(one), len(other)) > MAX_CHARS or re.search(words.UNREAL, _fold(f"{one} {other}")):
        return None
    first, second = _tokens(one), _tokens(other)
    if _swapped(first, second):
        return None
    differing = set(_content(first)) ^ set(_content(second))
    if differing == {words.NOT}:
        return "negation"
    if differing and all(map(_NUMBER.search, differing)) and _numbers(first) and _numbers(second):
        named = {_fold(id) for id in ids} | _ids(first) | _ids(second)
        return "number" if differing.isdisjoint(named) else None
    if any(set(first) ^ set(second) == set(map(_stem, pair)) for pair in words.OPPOSITES):
        return "value"
    if differing and words.BE in first and words.BE in second and words.NOT not in first + second:
        heads = [_content(tokens[: tokens.index(words.BE)]) for tokens in (first, second)]
        head = re.split(r"\b(?:is|are)\b|是", _fold(one).replace("favourite", "favorite"))[0]
        if heads[0] == heads[1] and re.search(words.SINGLE_VALUED, head):
            return "value"
    return None


def states(text: str, fact: str, value: str) -> bool:
    """Whether some clause of `text` asserts the fact, whose value is `value`."""
    claimed = _tokens(fact)
    wanted, told = set(_content(_tokens(value))), set(_content(claimed))
    rest = told - wanted - {words.NOT}
    for clause in clauses(text):
        tokens = _tokens(clause)
        said = set(_content(tokens))
        # With no verb of its own to look for, a fact such as "I am a nurse" must be about all that is said.
        bare = len(said - told) <= _BARE_EXTRAS and (words.BE in tokens or words.BE not in claimed)
        if (
            wanted
            and wanted <= said
            and (len(rest & said) >= _SAID_SHARE * len(rest) if rest else bare)
            and (words.NOT in said) == (words.NOT in told)
            and (words.SELF in tokens or words.SELF not in claimed)
            and _others(clause) == _others(fact)
            and is_asserted(clause)
        ):
            return True
    return False


def mentions(text: str, phrase: str) -> bool:
    """Whether `text` has every word, number and id of `phrase`, in any form or order."""
    wanted = set(_content(_tokens(phrase))) - {words.NOT}
    if not wanted or wanted <= set(_tokens(text)):
        return bool(wanted)
    stems = set(terms(phrase))
    return bool(stems) and not any(map(_NUMBER.search, wanted)) and stems <= set(terms(text))


def is_negated(text: str) -> bool:
    return words.NOT in _tokens(text)


def is_asserted(text: str) -> bool:
    """False for a question, a wish or a supposition."""
    return re.search(words.UNREAL, _fold(text)) is None


def is_about_others(text: str) -> bool:
    return bool(_others(text)) and re.search(words.SPEAKER, _fold(text)) is None


def addresses_listener(text: str) -> bool:
    """Thanks, praise and requests tell nothing of the speaker's own life."""
    return re.search(words.LISTENER, _fold(text)) is not None


def clauses(text: str) -> Iterator[str]:
    for sentence in re.findall(words.SENTENCE, text):
        yield from (part.strip() for part in re.split(words.CLAUSE_BREAK, sentence) if part.strip())


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


def _tokens(text: str) -> list[str]:
    text = _fold(text)
    for pattern, word in _REWRITES:
        text = pattern.sub(word, text)
    return [_stem(words.NUMBER_WORDS.get(token, token)) for token in _TOKEN.findall(text)]


def _stem(token: str) -> str:
    """The past stays as it is: "worked" must not become "works"."""
    if token in words.FILLERS or token in IRREGULAR_FORMS or token.endswith("ed"):
        return token
    return next(iter(terms(token)), token) if token.isascii() and token.isalpha() else token


def _content(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token not in words.FILLERS]


def _numbers(tokens: list[str]) -> list[str]:
    return [token for token in tokens if _NUMBER.search(token)]


def _ids(tokens: list[str]) -> set[str]:
    """The numbers that name a thing: after a noun such as "order", or within the subject ("shelf 731 is")."""
    nouns, ids = {_stem(noun) for noun in words.ID_NOUN.split("|")}, set()
    for place, (before, token) in enumerate(pairwise(tokens), 1):
        in_subject = place < len(tokens) - 1 and {words.SELF, words.BE, "have"}.isdisjoint(tokens[:place])
        named = before in nouns or re.fullmatch(words.ID_NOUN, before)
        if _NUMBER.search(token) and (
            named or (in_subject and len(token) > 2 and before not in words.FILLERS)
        ):
            ids.add(token)
    return ids


def _others(text: str) -> set[str]:
    return set(re.findall(words.OTHERS, _fold(text)))


def _swapped(first: list[str], second: list[str]) -> bool:
    """Whether two words have changed roles, as in "Ann owes Bo" and "Bo owes Ann", or "milk chocolate"."""
    shared = [token for token in dict.fromkeys(first) if token in second]
    for earlier, later in combinations([t for t in shared if t == words.SELF or t not in words.FILLERS], 2):
        if second.index(later) < second.index(earlier):
            between = set(first[first.index(earlier) + 1 : first.index(later)])
            reversed_between = set(second[second.index(later) + 1 : second.index(earlier)])
            if between & reversed_between or not (between or reversed_between):
                return True
    return False
