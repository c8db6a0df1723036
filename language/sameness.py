"""Whether two statements say the same, or conflict, in English and Chinese.

Vectors cannot tell: "allergic to peanuts" lies nearer to "allergic to walnuts" than to most of its own
paraphrases. So vectors choose the pairs, and the words decide. Where in doubt, two statements differ.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import combinations, pairwise
from typing import Literal

from mnemolog.language.terms import IRREGULAR_FORMS, terms

Conflict = Literal["negation", "number", "value"]

# Longer texts are not single facts, and are never compared.
MAX_CHARS = 400
# A clause says a fact if it has all of the fact's value and this share of its other words.
_SAID_SHARE = 0.5
_BARE_EXTRAS = 2

SELF, NOT, BE = "self", "not", "be"

# Each pattern is replaced by its word, in this order, in text that is already case-folded.
REWRITES = (
    (r"\b(?:can't|cannot)", "can not"),
    (r"\bwon't", "will not"),
    (r"n't\b|\b(?:never|no longer|no)\b|不再|没有|从不|[不没未别]", NOT),
    (r"^(?:please )?(?:remember|note)(?: that)?\b|^请?记住|\bbest\W*$|\bany ?more\b", ""),
    (r"'(?:m|re)\b|\b(?:am|is|are)\b|是", BE),
    (r"'s\b", ""),
    (r"\b(?:the )?(?:user|customer)\b|\b(?:i|me|my)\b|用户|客户|我(?!们)", SELF),
    (r"'ve\b|\b(?:has|owns?)\b|拥有|有", "have"),
    (r"\b(?:likes?|loves?|enjoys?|prefers?|adores?|(?:a )?(?:big )?(?:fond|fan) of)\b", "like"),
    (r"(?:喜欢|喜爱|偏好|热爱|爱(?=[吃喝]))[吃喝]?", "like"),
    (r"\b(?:hates?|dislikes?|detests?)\b|讨厌[吃喝]?", "not like"),
    (r"\b(?:wants?|would like)\b|想要", "want"),
    (r"\b(?:lives?|resides?|living|based)\b|居住|住(?=在)", "live"),
    (r"\b(?:each|every)\b|每个?", "every"),
    (r"\bvia\b", "by"),
    (r"\be-mail", "email"),
    (r"\bfavourite", "favorite"),
    (r"\bcolour", "color"),
    (r"星期|礼拜", "周"),
    (r"非常|特别|十分|真的|一直", ""),
)
NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
    )
}
CHINESE_NUMERALS = "零一二两三四五六七八九十百千万"

# A statement says the same with or without these.
FILLERS = frozenset(
    {SELF, BE}
    | set("a an the really very quite just also too much do does that of in on at to go get".split())  # noqa: SIM905
    | set("的很挺都也呢啊吧呀在个")
)
OPPOSITES = (
    ("on", "off"),
    ("open", "closed"),
    ("enabled", "disabled"),
    ("active", "inactive"),
    ("allowed", "forbidden"),
    ("married", "single"),
    ("true", "false"),
    ("开", "关"),
)

# A number is a value after one of these. Anywhere else it may name a thing, as in "locker 2".
BEFORE_VALUE = "be have cost weigh earn pay take need measure 为 要 花 重"
# A number before one of these names a thing wherever it stands.
AFTER_NAME = frozenset("号班楼室")
# What has one value at a time.
SINGLE_VALUED = (
    r"\b(?:favorite|preferred|name|address|email|birthday|nationality|employer|manager|title|plan|tier|size"
    r"|zone|language|status|deadline|default)\b|最|名字|地址|邮箱|生日|国籍|职位|套餐|尺码|状态"
)
# A clause with one of these states nothing.
UNREAL = (
    r"[?？]|\b(?:if|unless|whether|wish|hope|maybe|perhaps|might|would|could|suppose|imagine|used to)\b"
    r"|如果|要是|假如|希望|也许|可能|以前|曾经|吗"
)
# Other people: what is said of them is not said of the speaker.
OTHERS = (
    r"\b(?:he|she|they|you|mother|mom|mum|father|dad|sister|brother|son|daughter|wife|husband|partner"
    r"|friend|colleague|boss|neighbou?r|cousin|aunt|uncle|grand\w+)\b"
    r"|[他她你妈爸姐妹哥弟]|儿子|女儿|老婆|老公|朋友|同事|老板"
)
SENTENCE = r"(?:[^.!?;。！？；\n]|\.(?=\S))+[.!?;。！？；]*"
CLAUSE_BREAK = r",? but |, and |但是?|不过"
LISTENER = r"\b(?:you|your|thanks?|please|sounds|congrat\w+|bye)\b|[你您谢请]|恭喜|再见"
SPEAKER = r"\b(?:i|we)\b|我(?![的妈爸姐妹哥弟儿女老朋同])"

_HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_TOKEN = re.compile(
    rf"[{CHINESE_NUMERALS}]+|[{_HAN}]|-?[a-z]*\d(?:[a-z\d]|[-_.,:/](?=[a-z\d]))*"
    rf"|[^\W_{_HAN}]+|[^\w\s.,;:!'\"()、。-]"
)
_REWRITES = [(re.compile(pattern), f" {word} ") for pattern, word in REWRITES]
_NUMBER = re.compile(rf"\d|^[{CHINESE_NUMERALS}]")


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
        and (NOT not in content or _content(first) == _content(second))
    )


def conflict(one: str, other: str, ids: Collection[str] = ()) -> Conflict | None:
    """How two statements about one thing cannot both hold. `ids` are known to name things."""
    if max(len(one), len(other)) > MAX_CHARS or re.search(UNREAL, _fold(f"{one} {other}")):
        return None
    first, second = _tokens(one), _tokens(other)
    if _swapped(first, second):
        return None
    differing = set(_content(first)) ^ set(_content(second))
    if differing == {NOT}:
        return "negation"
    if differing and all(map(_NUMBER.search, differing)) and _numbers(first) and _numbers(second):
        named = {_fold(id) for id in ids} | _names(first) | _names(second)
        return "number" if differing.isdisjoint(named) else None
    if any(set(first) ^ set(second) == set(map(_stem, pair)) for pair in OPPOSITES):
        return "value"
    if differing and BE in first and BE in second and NOT not in first + second:
        heads = [_content(tokens[: tokens.index(BE)]) for tokens in (first, second)]
        head = re.split(r"\b(?:is|are)\b|是", _fold(one).replace("favourite", "favorite"))[0]
        if heads[0] == heads[1] and re.search(SINGLE_VALUED, head):
            return "value"
    return None


def states(text: str, fact: str, value: str) -> bool:
    """Whether some clause of `text` asserts the fact, whose value is `value`."""
    claimed = _tokens(fact)
    wanted, told = set(_content(_tokens(value))), set(_content(claimed))
    rest = told - wanted - {NOT}
    for clause in clauses(text):
        tokens = _tokens(clause)
        said = set(_content(tokens))
        # With no verb of its own to look for, a fact such as "I am a nurse" must be about all that is said.
        bare = len(said - told) <= _BARE_EXTRAS and (BE in tokens or BE not in claimed)
        if (
            wanted
            and wanted <= said
            and (len(rest & said) >= _SAID_SHARE * len(rest) if rest else bare)
            and (NOT in said) == (NOT in told)
            and (SELF in tokens or SELF not in claimed)
            and _others(clause) == _others(fact)
            and is_asserted(clause)
        ):
            return True
    return False


def mentions(text: str, phrase: str) -> bool:
    """Whether `text` has every word, number and id of `phrase`, in any form or order."""
    wanted = set(_content(_tokens(phrase))) - {NOT}
    if not wanted or wanted <= set(_tokens(text)):
        return bool(wanted)
    stems = set(terms(phrase))
    return bool(stems) and not any(map(_NUMBER.search, wanted)) and stems <= set(terms(text))


def is_negated(text: str) -> bool:
    return NOT in _tokens(text)


def is_asserted(text: str) -> bool:
    """False for a question, a wish or a supposition."""
    return re.search(UNREAL, _fold(text)) is None


def is_about_others(text: str) -> bool:
    return bool(_others(text)) and re.search(SPEAKER, _fold(text)) is None


def addresses_listener(text: str) -> bool:
    """Thanks, praise and requests tell nothing of the speaker's own life."""
    return re.search(LISTENER, _fold(text)) is not None


def clauses(text: str) -> Iterator[str]:
    for sentence in re.findall(SENTENCE, text):
        yield from (part.strip() for part in re.split(CLAUSE_BREAK, sentence) if part.strip())


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


def _tokens(text: str) -> list[str]:
    text = _fold(text)
    for pattern, word in _REWRITES:
        text = pattern.sub(word, text)
    return [_stem(NUMBER_WORDS.get(token, token)) for token in _TOKEN.findall(text)]


def _stem(token: str) -> str:
    """The past stays as it is: "worked" must not become "works"."""
    if token in FILLERS or token in IRREGULAR_FORMS or token.endswith("ed"):
        return token
    return next(iter(terms(token)), token) if token.isascii() and token.isalpha() else token


def _content(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token not in FILLERS]


def _numbers(tokens: list[str]) -> list[str]:
    return [token for token in tokens if _NUMBER.search(token)]


def _names(tokens: list[str]) -> set[str]:
    """The numbers that may name a thing, which are all but those that stand where a value does."""
    verbs, names, last = set(map(_stem, BEFORE_VALUE.split())), set(), ""
    for token, after in pairwise([*tokens, ""]):
        if _NUMBER.search(token):
            if last not in verbs or after in AFTER_NAME:
                names.add(token)
        elif token in verbs or (token not in FILLERS and token.isalnum()):
            last = token
    return names


def _others(text: str) -> set[str]:
    return set(re.findall(OTHERS, _fold(text)))


def _swapped(first: list[str], second: list[str]) -> bool:
    """Whether two words have changed roles, as in "Ann owes Bo" and "Bo owes Ann", or "milk chocolate"."""
    shared = [token for token in dict.fromkeys(first) if token in second]
    for earlier, later in combinations([t for t in shared if t == SELF or t not in FILLERS], 2):
        if second.index(later) < second.index(earlier):
            between = set(first[first.index(earlier) + 1 : first.index(later)])
            reversed_between = set(second[second.index(later) + 1 : second.index(earlier)])
            if between & reversed_between or not (between or reversed_between):
                return True
    return False
