"""Loads the word lists and patterns beside this file, and compiles them on first use."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, get_args

import re2

from mnemolog.language.scanner import Scanner, places
from mnemolog.language.terms import terms
from mnemolog.perception.lexicon.sources import GAP, as_gate, expand, for_scanner, load
from mnemolog.perception.perceived import Language

Mode = Literal["ends", "becomes", "commands", "is", "be"]
# The one pass over a text also tells whether these patterns can match anywhere in it. None has a `^`.
SCANNED = frozenset({"unreal", "tag_question", "not_now", "not_lasting", "also", "change", "negation"})
# Few turns are asked for these cues, so each is looked for by itself, when one is.
SELDOM = frozenset({"decision", "report", "recollection", "entity", "code"})
# Everyday words lead far into these cues. Kept apart, they do not multiply the states of the others.
BROAD = frozenset({"reference", "preference", "attribute_is"})


@dataclass(frozen=True, slots=True)
class Predicate:
    name: str
    value: str  # the kind of its values
    says: str
    asks: tuple[str, ...]
    many: bool = False
    by_class: bool = False  # its values are of known classes, with one for each: one seat, one editor
    singular: bool = False  # said only of one person, who must be named: "we are 5" gives no age
    preference: bool = False
    cautious: bool = False  # a second value may hold beside the first


@dataclass(frozen=True, slots=True)
class VerbPhrase:
    """A verb phrase that states a predicate."""

    predicate: Predicate
    mode: Mode
    source: str
    fixed: str | None


@dataclass(slots=True)
class Scan:
    """All that one pass over a text found."""

    cues: set[str]
    phrases: list[VerbPhrase]
    intent: str | None = None
    urgency: int = 1


class Lexicon:
    """One language's rules. Patterns ignore letter case, and are only ever run on text of bounded length."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self._grammar = grammar = load(f"{language}_grammar")
        self._macros: dict[str, str] = load(f"{language}_words") | grammar["patterns"]
        self._macros |= {table: "|".join(grammar[table].values()) for table in ("kinds", "statuses")}
        self._flags = re.IGNORECASE | (re.ASCII if language == "zh" else 0)
        self._compiled: dict[str, re.Pattern[str]] = {}
        self.templates: dict[str, Any] = grammar["templates"]
        self.kinds = tuple(grammar["kinds"])
        # A backtracking engine could take too long over this one.
        self._fillers = re2.Set.FullMatchSet()
        self._fillers.Add(expand("{only_filler}", self._macros))
        self._fillers.Compile()
        self.off_topic = frozenset(terms(grammar["topics"]["idle_words"]))
        self.prompts: dict[str, str] = grammar["prompts"]
        self.predicates: dict[str, Predicate] = {}
        self.nouns: list[tuple[str, Predicate]] = []
        self._phrases: list[VerbPhrase] = []
        for name, entry in load(f"{language}_facts").items():
            self._add_predicate(name, entry)
        self._phrases.sort(key=lambda phrase: (get_args(Mode).index(phrase.mode), phrase.predicate.by_class))

        self._tables = {
            table: (
                list(grammar[table]),
                self.compile("|".join(f"({one})" for one in grammar[table].values())),
            )
            for table in ("kinds", "statuses", "aliases")
        }
        self.any_noun = self.compile("|".join(source for source, _ in self.nouns))

        def sought(source: str) -> str:
            return for_scanner(expand(source, self._macros))

        cues = {name: sought(source) for name, source in grammar["cues"].items()}
        self.seldom = {name: Scanner([cues.pop(name)]) for name in SELDOM}
        cues |= {f"has {name}": sought("{" + name + "}").replace(" $", "") for name in SCANNED}
        signs = {("cues", name): source for name, source in cues.items()}
        for table in ("intents", "urgency"):
            signs |= {(table, name): sought(source) for name, source in grammar[table].items()}
        self._signs = list(signs)
        self._sign_scanners = [
            Scanner(source if (name in BROAD) == broad else "" for (_, name), source in signs.items())
            for broad in (False, True)
        ]
        phrases = [expand(phrase.source, self._macros) for phrase in self._phrases]
        self._phrase_scanner = Scanner(
            # Of a Chinese phrase around its value, the end is sign enough.
            for_scanner(one).rpartition(GAP)[2] if language == "zh" else as_gate(one).replace(GAP, ".*")
            for one in phrases
        )

    def is_filler(self, text: str) -> bool:
        return bool(self._fillers.Match(text.lower().encode()))

    def _add_predicate(self, name: str, entry: dict[str, Any]) -> None:
        fields = {field: entry[field] for field in Predicate.__slots__ if field in entry}
        fields |= {"asks": tuple(entry["asks"])}
        predicate = self.predicates[name] = Predicate(name, **fields)
        if "nouns" in entry:
            self.nouns.append((entry["nouns"], predicate))
        for mode in get_args(Mode):
            for written in entry.get(mode, ()):
                source, _, fixed = written.partition(" => ")
                if self.language == "en":
                    source = rf"\b(?:{source})\b" if not source.endswith("))") else rf"\b(?:{source})"
                elif source.startswith("在"):
                    source = f"(?<![现实]){source}"  # the 在 of 现在 begins no verb phrase
                self._phrases.append(VerbPhrase(predicate, mode, source.replace("{}", GAP), fixed or None))

    def scan(self, lowered: bytes) -> Scan:
        """Takes time in proportion to the text, however many patterns there are."""
        scan = Scan(set(), [self._phrases[place] for place in places(self._phrase_scanner.scan(lowered))])
        narrow, broad = self._sign_scanners
        for place in places(narrow.scan(lowered) | broad.scan(lowered)):
            table, sign = self._signs[place]
            if table == "cues":
                scan.cues.add(sign)
            elif table == "intents":
                scan.intent = scan.intent or sign
            else:
                scan.urgency = max(scan.urgency, int(sign))
        return scan

    def compile(self, source: str) -> re.Pattern[str]:
        pattern = self._compiled.get(source)
        if pattern is None:
            expanded = expand(source.replace(GAP, "(?P<gap>[^，。！？,!?]{1,24}?)"), self._macros)
            pattern = self._compiled[source] = re.compile(expanded, self._flags)
        return pattern

    def compile_all(self) -> None:
        """Otherwise each pattern is compiled when a text first needs it."""
        for name in self._grammar["patterns"].keys() - {"filler", "only_filler"}:
            self[name]
        phrases, nouns = (phrase.source for phrase in self._phrases), (source for source, _ in self.nouns)
        for source in (*self._grammar["values"].values(), *phrases, *nouns, *self.prompts):
            self.compile(source)

    def __getitem__(self, name: str) -> re.Pattern[str]:
        return self._compiled.get(name) or self._compiled.setdefault(name, self.compile("{" + name + "}"))

    def value(self, kind: str) -> re.Pattern[str]:
        return self.compile(self._grammar["values"][kind])

    def canonical(self, table: Literal["kinds", "statuses", "aliases"], word: str) -> str | None:
        """The entry of the table that `word` is a spelling of."""
        names, pattern = self._tables[table]
        found = pattern.fullmatch(word)
        return names[found.lastindex - 1] if found and found.lastindex else None


@cache
def lexicon(language: Language) -> Lexicon:
    return Lexicon(language)


class Shapes:
    """The kinds of value, in both languages."""

    def __init__(self) -> None:
        macros = load("en_words") | {f"zh_{name}": words for name, words in load("zh_words").items()}
        data, flags = load("shapes"), re.IGNORECASE | re.ASCII
        self.not_an_id = re.compile(data["patterns"]["not_an_id"], flags)
        sources = {name: expand(source, macros) for name, source in data["shapes"].items()}
        self._patterns = [(name, re.compile(source, flags)) for name, source in sources.items()]
        self._scanner = Scanner(map(as_gate, sources.values()))

    def likely(self, text: str) -> list[tuple[str, re.Pattern[str]]]:
        """The shapes that `text` may hold, in order of precedence."""
        return [self._patterns[place] for place in places(self._scanner.scan(text.lower().encode()))]


@cache
def shapes() -> Shapes:
    return Shapes()


@cache
def plain_letters() -> dict[int, int]:
    """Maps variants of a character to the one that the patterns use. A text keeps its length."""
    variants = load("shapes")["variants"]
    wide = {code + 0xFEE0: code for code in range(33, 127) if chr(code).isalnum() or chr(code) in "#@-%$+/"}
    return wide | {ord(pair[0]): ord(pair[1]) for pair in variants["pairs"].split("|")}
