"""Text to keyword terms: stemmed words, n-grams of scripts that have no spaces, and exact ids.

Terms are stored as hashes, so a change here means that stored memories must be indexed again.
"""

import re
import threading
import unicodedata

import Stemmer

ENGLISH_STOP_WORDS = frozenset(
    """
    a about above after again all also am an and any are as at be because been before being below between both
    but by can could d did didn do does doesn doing don down during each few for from further had has have
    having he her here hers herself him himself his how i if in into is isn it its itself just ll m me might
    more most my myself no nor not now of off on once only or other our ours ourselves out over own re really
    s same she should so some such t than that the their theirs them themselves then there these they this
    those through to too under until up us ve very was wasn we were what when where which while who whom whose
    why will with would you your yours yourself yourselves
    """.split()  # noqa: SIM905
)

# These count only as half of a pair of characters.
CHINESE_STOP_CHARACTERS = frozenset("的了是我你您他她它们吗呢吧啊呀哦嗯么什这那在和与也就都很有个着哪")

# A question says "did she buy" where its answer says "bought". Forms that are also common nouns are left out.
IRREGULAR_FORMS = dict(
    pair.split(":")
    for pair in """
    ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring
    built:build came:come caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw
    drew:draw driven:drive drove:drive fallen:fall fed:feed feet:foot fell:fall felt:feel flew:fly flown:fly
    forgot:forget forgotten:forget fought:fight found:find gave:give given:give goes:go gone:go got:get
    gotten:get grew:grow grown:grow heard:hear held:hold hid:hide hidden:hide hung:hang kept:keep knew:know
    known:know learnt:learn led:lead lent:lend lost:lose made:make meant:mean men:man met:meet mice:mouse
    paid:pay ran:run ridden:ride rode:ride said:say sang:sing sat:sit saw:see seen:see sent:send shot:shoot
    slept:sleep sold:sell spent:spend spoke:speak spoken:speak stole:steal stolen:steal stood:stand sung:sing
    swam:swim taken:take taught:teach teeth:tooth thought:think threw:throw thrown:throw told:tell took:take
    understood:understand went:go woke:wake women:woman won:win wore:wear worn:wear written:write wrote:write
    favourite:favorite colour:color
    """.split()  # noqa: SIM905
)

# Thai, kana, Han and Hangul.
UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]+")
_WORD = re.compile(r"[^\W_]+")
_ACCENTS = re.compile("[\u0300-\u036f\u00ad\u200b-\u200d\u2060\ufeff]")
_ASCII_SPACING = bytes(code if chr(code).isalnum() and code < 128 else 32 for code in range(256))
_DIGIT = re.compile("[0-9]")
_COMPOUND = re.compile(r"[a-z0-9]+(?:[-_./:#@][a-z0-9]+)*")
_PIECE = re.compile("[a-z]+|[0-9]+")


class _Stemmers(threading.local):
    """A stemmer has state, so each thread has one. Its cache is off: it would keep users' words."""

    def __init__(self) -> None:
        self.english = Stemmer.Stemmer("english", 0)


_stemmers = _Stemmers()


def terms(text: str) -> list[str]:
    """The terms of `text`, with repeats. Case, width and accents make no difference."""
    grams: list[str] = []
    if text.isascii():
        text = text.lower()
        words = text.encode().translate(_ASCII_SPACING).decode().split()
    else:
        text = fold(text)
        for run in _UNSPACED.findall(text):
            grams += [character for character in run if character not in CHINESE_STOP_CHARACTERS]
            grams += map(str.__add__, run, run[1:])
        words = _WORD.findall(_UNSPACED.sub(" ", text))
    kept = [IRREGULAR_FORMS.get(word, word) for word in words if word not in ENGLISH_STOP_WORDS]
    found: list[str] = _stemmers.english.stemWords(kept) + grams
    if _DIGIT.search(text):
        for pieces in _id_pieces(text):
            found.append("#" + "-".join(pieces))
            found += [piece for piece in pieces if len(piece) > 1 and piece not in words[:200]]
    return found


def words(text: str) -> set[str]:
    """The terms without pairs of characters, which differ wherever two texts put a word beside another."""
    return {term for term in terms(text) if not (len(term) == 2 and _UNSPACED.match(term))}


def exact_ids(text: str) -> list[str]:
    """The terms that stand for a whole id. `DT-7821`, `dt7821` and `DT_7821` give the same one."""
    text = fold(text)
    numbers = [number for number in _WORD.findall(_UNSPACED.sub(" ", text)) if number.isdigit()]
    return ["#" + "-".join(pieces) for pieces in _id_pieces(text)] + [n for n in numbers if len(n) > 4]


def _id_pieces(text: str) -> list[list[str]]:
    compounds = (_PIECE.findall(found) for found in _COMPOUND.findall(text) if _DIGIT.search(found))
    return [pieces for pieces in compounds if len(pieces) > 1]


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()
