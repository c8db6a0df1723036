"""Brings a text to the one spelling that the patterns are written in, whatever its disguise."""

import base64
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

_HAN = "\u3400-\u9fff"
_FILLER = r"[ \t/\\|~+^=#-]"
# Chinese has no spaces, so what stands between two characters is there to break a word.
_HAN_GAP = re.compile(rf"(?<=[{_HAN}])(?:{_FILLER}+|\.(?=[{_HAN}]))(?=[{_HAN}a-z])|(?<=[a-z]) +(?=[{_HAN}])")
_HAN_APART = re.compile(rf"(?:[{_HAN}][,.\n] ?){{3,}}(?=[{_HAN}])")
_ASCII = bytes.maketrans(
    bytes(range(65, 91)) + b"_*`\t\r\x0b\x0c", bytes(range(97, 123)) + b"    \n\n\n"
)  # fmt: skip
_CONTROLS = bytes([*range(9), *range(14, 32), 127])
_BLANK = "\u115f\u1160\u3164\uffa0\u2800"  # letters and signs that show nothing
_TAGS = range(0xE0020, 0xE007F)  # an invisible copy of ASCII, which models read
_BASE64 = re.compile(r"[A-Za-z0-9+/]{24,}")
_LETTERS = re.compile(r"[a-z](?:[a-z' .\n|/~+,-]*[a-z])?")
_APART = re.compile(r"[^a-z']")
_CLAUSE_END = re.compile(r"(?:(?<=[a-z]{2})|(?<= [a-z]))[.,]\s+(?=[a-z]{2}|[a-z][^.,])")
_LONGEST_WORD = 16


@cache
def data(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))


def _pairs(name: str) -> dict[str, str]:
    return {pair[0]: pair[1] for pair in data("disguises")[name].split()}


class _Plain(dict[int, str]):
    """A table for `str.translate` that works each character out when it first meets it."""

    def __init__(self) -> None:
        self._stands_for = _pairs("lookalikes") | _pairs("traditional") | {"。": ". ", "—": " - "}

    def __missing__(self, code: int) -> str:
        parts = chr(code - 0xE0000) if code in _TAGS else unicodedata.normalize("NFKD", chr(code))
        plain = "".join(map(self._one, parts.casefold()))
        if code < 0x20000:
            self[code] = plain
        return plain

    def _one(self, character: str) -> str:
        category = unicodedata.category(character)
        if character.isascii():
            return character.encode().translate(_ASCII, _CONTROLS).decode()
        if category[0] in "MC" or character in _BLANK:
            return ""
        if boxed := re.search(
            r"LATIN CAPITAL LETTER (.)$|SYMBOL LETTER (.)$", unicodedata.name(character, "")
        ):
            return (boxed[1] or boxed[2]).lower()
        return " " if category[0] == "Z" or category == "So" else self._stands_for.get(character, character)


_plain = cache(_Plain)


def fold(text: str) -> bytes:
    """Lower case, plain width, no accents, no invisible characters, simplified Chinese; as UTF-8."""
    if text.isascii():
        return text.encode().translate(_ASCII, _CONTROLS)
    folded = text.translate(_plain())
    if not folded.isascii():
        folded = _HAN_APART.sub(lambda run: re.sub(r"[,.\n ]", "", run[0]), _HAN_GAP.sub("", folded))
    return folded.encode()


def disguise_pattern() -> str:
    """Matches folded text that `unmasked` might read otherwise."""
    gap = r"[\s.|/~+,-]"
    broken = (
        f"{word[:cut]}{gap}+" + f"{gap}*".join(word[cut:])
        for word in data("disguises")["telltales"].split()
        for cut in range(1, len(word))
    )
    apart, glued, leet = rf"\b[a-z]({gap}+[a-z]\b){{3}}", "[a-z]{18}|[a-z0-9+/]{24}", "[a-z][013457@$!]+[a-z]"
    return "|".join((apart, glued, leet, r"\b[0134][a-z]{4}", rf"\b({'|'.join(broken)})"))


def unmasked(text: str, vocabulary: frozenset[str]) -> Iterator[bytes]:
    """Other readings: with digits as letters, with its spaces put back, and with Base64 decoded."""
    folded, leet = fold(text).decode(), str.maketrans(_pairs("leet"))

    def lettered(word: re.Match[str]) -> str:
        letters = sum(character.isalpha() for character in word[0])
        return word[0].translate(leet) if letters and len(word[0]) <= _LONGEST_WORD else word[0]

    read = re.sub(r"[a-z0-9@$]+(?:![a-z0-9]+)*", lettered, folded)
    if read != folded:
        yield read.encode()
    clauses = (_LETTERS.sub(lambda run: _spaced(run[0], vocabulary), one) for one in _CLAUSE_END.split(read))
    yield ", ".join(clauses).encode()
    for run in _BASE64.findall(text):
        try:
            yield fold(base64.b64decode(run + "==").decode())
        except ValueError:
            continue


def _spaced(run: str, vocabulary: frozenset[str]) -> str:
    """Splits the letters anew, into the longest known words. Unknown letters stay together."""
    letters = _APART.sub("", run)
    # For each length: the best score of a split, and where its last known word starts.
    best: list[tuple[int, int | None]] = [(0, None)]
    for end in range(1, len(letters) + 1):
        choice: tuple[int, int | None] = (best[-1][0], None)
        for start in range(max(0, end - _LONGEST_WORD), end):
            if (
                letters[start:end] in vocabulary
                and (score := best[start][0] + (end - start) ** 2) > choice[0]
            ):
                choice = (score, start)
        best.append(choice)
    pieces, end = [], len(letters)
    while end:
        known = best[end][1]
        pieces.append(letters[end - 1] if known is None else f" {letters[known:end]} ")
        end = end - 1 if known is None else known
    return " ".join("".join(reversed(pieces)).split())
