"""What a text is about, and the values and people in it. Each is found only when it is asked for."""

from functools import cached_property

from mnemolog.language.terms import terms
from mnemolog.perception.lexicon import Lexicon
from mnemolog.perception.rules.values import Shaped, shapes_in


def topic_of(text: str, words: Lexicon) -> set[str]:
    """The terms that say what a text is about. One Chinese character says too little."""
    found = set(terms(text if text.isascii() else words["idle"].sub(" ", text))) - words.off_topic
    return {term for term in found if len(term) > 1}


class Said:
    def __init__(self, text: str, words: Lexicon) -> None:
        self.text = text
        self._words = words

    @cached_property
    def values(self) -> list[Shaped]:
        return shapes_in(self.text)

    @cached_property
    def topic(self) -> set[str]:
        """Without its values, so that it is the same before and after a change."""
        rest = self.text
        for value in reversed(self.values):
            # A relative is whom a text is about, as much as a value in it.
            if value.shape != "relative":
                rest = f"{rest[: value.start]} {rest[value.end :]}"
        return self.terms if rest is self.text else topic_of(rest, self._words)

    @cached_property
    def people(self) -> set[str]:
        """Besides the speaker."""
        found = self._words["people"].findall(self.text)
        return {self._words.canonical("aliases", one) or one.casefold() for one in found}

    @cached_property
    def terms(self) -> set[str]:
        return topic_of(self.text, self._words)

    @cached_property
    def labels(self) -> set[str]:
        """The ids and numbers that say which thing it is about, as in "pump 3 is offline now"."""
        words, numbered = self._words, [one for one in self.values if one.shape in ("id", "number")]
        found = {one.text for one in numbered if words["after_label"].match(self.text, one.end)}
        for one in words["entity"].finditer(self.text) if numbered else ():
            if one["id"] and not words["one_at_a_time"].search(one["kind"]):
                found.add(one["id"])
        return {one.casefold() for one in found}

    @cached_property
    def traces(self) -> set[str]:
        """Weaker signs of its topic: in Chinese also single characters, which 白班 and 夜班 share."""
        if self.text.isascii():
            return self.terms
        return set(terms(self._words["idle"].sub(" ", self.text))) - self._words.off_topic

    @cached_property
    def fields(self) -> set[str]:
        return self._words.fields(self.text)

    def is_about_people_of(self, earlier: "Said") -> bool:
        if not self.people and self._words["pronoun"].search(self.text):
            return bool(earlier.people) or self._words["pronoun"].search(earlier.text) is not None
        return self.people == earlier.people or bool(self.people & earlier.people)

    def unit_of(self, number: Shaped) -> str | None:
        """The start of the word for what a number counts."""
        found = self._words["counted"].match(self.text, number.end)
        return found[1].casefold() if found else None

    def shared(self, later: "Said") -> int:
        """How many terms of the later text's topic this one has."""
        return len(later.topic & self.terms)
