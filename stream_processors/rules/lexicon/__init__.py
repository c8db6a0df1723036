"""Loads the word lists and patterns beside this file, and compiles them on first use."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal, get_args

import re2

from mnemolog.language.terms import terms
from mnemolog.stream_processors.rules.encoded import Language

Mode = Literal["ends", "opposes", "becomes", "commands", "is", "be", "hints"]
# The scanner keeps the automaton's states that it has met, up to this many bytes for each language.
SCANNER_MEMORY = 48 << 20
# The one pass over a text also tells whether these patterns can match anywhere in it. None has a `^`.
SCANNED = frozenset({"unreal", "tag_question", "not_now", "not_lasting", "also", "change", "negation"})

_GAP = "(?:GAP)"
_MACRO = re.compile(r"\{([a-z_]+)\}")
_LOOK = re.compile(r"\(\?<?[=!]")


@dataclass(frozen=True, slots=True)
class Predicate:
    name: str
    value: str  # the kind of its values
    says: str
    asks: tuple[str, ...]
    denies: str | None = None  # set where the opposite is a fact too
    denial_asks: tuple[str, ...] = ()
    many: bool = False
    by_class: bool = False  # one value for each class of thing: one seat, one editor
    preference: bool = False
    cautious: bool = False  # a second value may hold beside the first


@dataclass(frozen=True, slots=True)
class Head:
    """A verb phrase that states a predicate."""

    predicate: Predicate
    mode: Mode
    source: str
    fixed: str | None


@dataclass(slots=True)
class Scan:
    """All that one pass over a text found."""

    cues: set[str]
    heads: list[Head]
    intent: str | None = None
    urgency: int = 1


@cache
def _load(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text("utf-8"))


def _expand(source: str, macros: dict[str, str]) -> str:
    source = source.strip("\n").replace("\n", "|")
    return _MACRO.sub(lambda found: f"(?:{_expand(macros[found[1]], macros)})", source)


def _for_scanner(source: str) -> str:
    """A pattern that RE2 takes, and that matches wherever `source` does."""
    while look := _LOOK.search(source):
        depth, end = 1, look.end()
        while depth:
            depth += {"(": 1, ")": -1}.get(source[end], 0)
            end += 2 if source[end] == "\\" else 1
        if look[0] == "(?=" and re.fullmatch(r"\)?(?:\\b)?", source[end:]):
            source = source[: look.start()] + "(?:" + source[look.end() :].removesuffix("\\b")
        else:
            source = source[: look.start()] + source[end:]
    # A counted gap multiplies the automaton's states; an open one does not.
    source = re.sub(r"\{[01],\d\d?\}\??", "*", source)
    return re.sub(r"\(\?P<\w+>|\(\?-i:", "(?:", source).replace("[A-Z", "[a-zA-Z")


class Lexicon:
    """One language's rules. Patterns ignore letter case, and are only ever run on text of bounded length."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self._grammar = grammar = _load(f"{language}_grammar")
        self._macros: dict[str, str] = _load(f"{language}_words") | grammar["patterns"]
        self._macros |= {table: "|".join(grammar[table].values()) for table in ("kinds", "statuses")}
        self._flags = re.IGNORECASE | (re.ASCII if language == "zh" else 0)
        self._compiled: dict[str, re.Pattern[str]] = {}
        self.templates: dict[str, Any] = grammar["templates"]
        self.kinds = tuple(grammar["kinds"])
        self.fillers = self.linear(grammar["patterns"]["only_filler"])
        self.off_topic = frozenset(terms(grammar["topics"]["idle_words"]))
        self.prompts: dict[str, str] = grammar["prompts"]
        self.predicates: dict[str, Predicate] = {}
        self.nouns: list[tuple[str, Predicate]] = []
        self._heads: list[Head] = []
        for name, entry in _load(f"{language}_facts").items():
            self._add_predicate(name, entry)
        self._heads.sort(key=lambda head: (get_args(Mode).index(head.mode), head.predicate.by_class))

        asks = [ask for one in self.predicates.values() for ask in one.asks + one.denial_asks]
        self.template_terms = frozenset(
            terms(re.sub(r"\{\w+\}", " ", f"{asks} {list(self.templates.values())}"))
        )
        self._tables = {
            table: (
                list(grammar[table]),
                self.compile("|".join(f"({one})" for one in grammar[table].values())),
            )
            for table in ("kinds", "statuses", "aliases")
        }
        self.any_noun = self.compile("|".join(source for source, _ in self.nouns))

        options = re2.Options()
        options.max_mem = SCANNER_MEMORY
        self._scanner = re2.Set.SearchSet(options)
        self._signs: list[tuple[str, Any]] = []
        for table in ("cues", "intents", "urgency"):
            for name, source in grammar[table].items():
                self._scanner.Add(_for_scanner(_expand(source, self._macros)))
                self._signs.append((table, name))
        for name in SCANNED:
            self._scanner.Add(_for_scanner(_expand("{" + name + "}", self._macros)).replace(" $", ""))
            self._signs.append(("cues", f"has {name}"))
        for head in self._heads:
            source = _for_scanner(_expand(head.source, self._macros))
            # Of a phrase around its value, the end is sign enough.
            self._scanner.Add(source.rpartition(_GAP)[2] if language == "zh" else source.replace(_GAP, ".*"))
            self._signs.append(("heads", head))
        self._scanner.Compile()
        self._fields = list(grammar["fields"])
        self._field_scanner = re2.Set.SearchSet()
        for source in grammar["fields"].values():
            source = _for_scanner(_expand(source, self._macros))
            self._field_scanner.Add(rf"\b(?:{source})s?\b" if language == "en" else source)
        self._field_scanner.Compile()

    def fields(self, text: str) -> set[str]:
        """The fields of life that a text touches, such as `work`."""
        return {self._fields[place] for place in self._field_scanner.Match(text.lower().encode()) or ()}

    def _add_predicate(self, name: str, entry: dict[str, Any]) -> None:
        fields = {field: entry[field] for field in Predicate.__slots__ if field in entry}
        fields |= {field: tuple(entry.get(field, ())) for field in ("asks", "denial_asks")}
        predicate = self.predicates[name] = Predicate(name, **fields)
        if "nouns" in entry:
            self.nouns.append((entry["nouns"], predicate))
        for mode in get_args(Mode):
            for phrase in entry.get(mode, ()):
                source, _, fixed = phrase.partition(" => ")
                if self.language == "en":
                    source = rf"\b(?:{source})\b" if not source.endswith("))") else rf"\b(?:{source})"
                elif source.startswith("在"):
                    source = f"(?<![现实]){source}"  # the 在 of 现在 begins no verb phrase
                self._heads.append(Head(predicate, mode, source.replace("{}", _GAP), fixed or None))

    def scan(self, lowered: str) -> Scan:
        """Takes time in proportion to the text, however many patterns there are."""
        scan = Scan(set(), [])
        for place in sorted(self._scanner.Match(lowered.encode()) or ()):
            table, sign = self._signs[place]
            if table == "heads":
                scan.heads.append(sign)
            elif table == "cues":
                scan.cues.add(sign)
            elif table == "intents":
                scan.intent = scan.intent or sign
            else:
                scan.urgency = max(scan.urgency, int(sign))
        return scan

    def compile(self, source: str) -> re.Pattern[str]:
        pattern = self._compiled.get(source)
        if pattern is None:
            expanded = _expand(source.replace(_GAP, "(?P<gap>[^，。！？,!?]{1,24}?)"), self._macros)
            pattern = self._compiled[source] = re.compile(expanded, self._flags)
        return pattern

    def compile_all(self) -> None:
        """Otherwise each pattern is compiled when a text first needs it."""
        for name in self._grammar["patterns"].keys() - {"filler", "only_filler"}:
            self[name]
        for source in (*self._grammar["values"].values(), *(head.source for head in self._heads)):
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

    def linear(self, source: str) -> Any:
        """For a pattern that a backtracking engine could take too long over."""
        return re2.compile(_expand(source, self._macros))


@cache
def lexicon(language: Language) -> Lexicon:
    return Lexicon(language)


class Shapes:
    """The kinds of value, in both languages."""

    def __init__(self) -> None:
        macros = _load("en_words") | {f"zh_{name}": words for name, words in _load("zh_words").items()}
        data, flags = _load("shapes"), re.IGNORECASE | re.ASCII
        self.not_an_id = re.compile(data["patterns"]["not_an_id"], flags)
        self._scanner = re2.Set.SearchSet()
        self._patterns = []
        for name, source in data["shapes"].items():
            expanded = _expand(source, macros)
            self._scanner.Add(_for_scanner(expanded))
            self._patterns.append((name, re.compile(expanded, flags)))
        self._scanner.Compile()

    def likely(self, text: str) -> list[tuple[str, re.Pattern[str]]]:
        """The shapes that `text` may hold, in order of precedence."""
        return [self._patterns[place] for place in sorted(self._scanner.Match(text.lower().encode()) or ())]


@cache
def shapes() -> Shapes:
    return Shapes()


@cache
def plain_letters() -> dict[int, int]:
    """Maps variants of a character to the one that the patterns use. A text keeps its length."""
    variants = _load("shapes")["variants"]
    wide = {code + 0xFEE0: code for code in range(33, 127) if chr(code).isalnum() or chr(code) in "#@-%$+/"}
    return wide | {ord(pair[0]): ord(pair[1]) for pair in variants["pairs"].split("|")}
