"""Rewrites a text as people type it. PersonaChat is lower case, with spaces before stops."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from random import Random

_CONTRACTIONS = {
    "i am": "i'm", "i m": "i'm", "i will": "i'll", "i would": "i'd", "do not": "don't", "does not": "doesn't",
    "did not": "didn't", "can not": "can't", "cannot": "can't", "is not": "isn't", "have not": "haven't",
    "will not": "won't", "that is": "that's", "it is": "it's", "we are": "we're", "you are": "you're",
    "they are": "they're", "what is": "what's", "he is": "he's", "she is": "she's",
}  # fmt: skip
_CONTRACTIBLE = re.compile(rf"\b(?:{'|'.join(_CONTRACTIONS)})\b(?= \w)")
_PERFECT = re.compile(r"\b(i|we) have(?= (?:been|got|never|always|had|\w+ed)\b)")
_SENTENCE_START = re.compile(r"(?<=[.!?] )[a-z]")


class Speller:
    def __init__(self, token_ids: Callable[[str], list[int]]) -> None:
        @cache
        def cased(word: str) -> str:
            """A name is a word whose capitalised form the tokenizer knows better."""
            lower, upper = token_ids(word), token_ids(word.capitalize())
            return word.capitalize() if (len(upper), max(upper) * 2) < (len(lower), max(lower)) else word

        self._cased = cased

    def respell(self, stretches: Sequence[str], random: Random) -> list[str]:
        """The stretches of one text, all in one manner that is drawn at random."""
        draw = random.random
        capitals, contractions, tight = draw() < 0.7, draw() < 0.75, draw() < 0.9
        apostrophe = random.choice("''''’" if capitals else ["'", "'", ""])
        exclaims = draw() < 0.15
        result: list[str] = []
        for text in stretches:
            if tight:
                text = re.sub(r" +(?=[.,!?。，！？]|'[a-z]|n't)", "", text)
            if exclaims:
                text = re.sub(r"(?<=[a-z])\.(?= |$)", "!", text)
            if contractions:
                text = _PERFECT.sub(r"\1've", _CONTRACTIBLE.sub(lambda found: _CONTRACTIONS[found[0]], text))
            if capitals:
                text = re.sub(r"\bi\b", "I", re.sub(r"\b[a-z]{3,}\b(?!')", lambda w: self._cased(w[0]), text))
                text = _SENTENCE_START.sub(lambda found: found[0].upper(), text)
                if "".join(result).rstrip()[-1:] in ".!?":
                    text = re.sub(r"^\s*[a-z]", lambda found: found[0].upper(), text)
            result.append(text.replace("'", apostrophe))
        last = max((place for place, text in enumerate(result) if text.strip()), default=0)
        if draw() < 0.3:
            result[last] = result[last].rstrip(" .。")
        elif draw() < 0.6 and result[last][-1:].isalnum():
            result[last] += "." if result[last][-1].isascii() else "。"
        return result

    def __call__(self, text: str) -> str:
        """Always the same spelling, so that the text is encoded once."""
        return self.respell([text], Random(text))[0]
