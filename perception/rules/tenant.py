"""A tenant's own patterns, vocabulary, rules and keys. RE2 runs them, in time linear in the text."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import re2

from mnemolog.perception.perceived import Claim, Entity
from mnemolog.perception.rules.entities import MAX_ENTITIES
from mnemolog.perception.rules.persons import key_of
from mnemolog.perception.rules.values import gist
from mnemolog.perception.sentences import plain
from mnemolog.schemas.policy.perception import PerceptionPolicy, TenantRule
from mnemolog.schemas.record import Triple

POLICIES_KEPT = 256
# Room for the largest vocabulary that a policy allows.
_VOCABULARY_MEMORY = 256 << 20


class TenantWords:
    def __init__(self, policy: PerceptionPolicy) -> None:
        self.policy = policy
        self._entities = [(one.name, re2.compile(one.pattern)) for one in policy.entities]
        self._rules = [(rule, _compile(rule.pattern or _any_of(rule.phrases))) for rule in policy.rules]
        names = [(name, term) for term, others in policy.vocabulary.items() for name in (term, *others)]
        self._terms = {plain(name).strip().casefold(): term for name, term in names}
        self._vocabulary = _compile(_any_of(name for name, _ in names)) if names else None
        self._wildcards = [(*key.split("*", 1), own) for key, own in policy.keys.items() if "*" in key]

    def entities(self, text: str) -> list[Entity]:
        found = []
        for name, pattern in self._entities:
            for one in islice(pattern.finditer(text), MAX_ENTITIES):
                if id := _captured(one):
                    found.append(Entity(f"{name} {id}", id, key_of(name, gist(id)), *one.span()))
        return found[:MAX_ENTITIES]

    def terms(self, text: str) -> list[str]:
        if self._vocabulary is None:
            return []
        found = (self._terms.get(one.group().casefold()) for one in self._vocabulary.finditer(text))
        return [term for term in found if term]

    def fired(self, text: str) -> list[tuple[TenantRule, Claim | None]]:
        """The rules that fire, in order, each with the value that it gives its key."""
        fired = []
        for rule, pattern in self._rules:
            if found := pattern.search(text):
                value, claim = _captured(found), None
                if rule.key is not None and value:
                    claim = Claim(rule.key, Triple(rule.name, rule.key, value), value, f"{rule.key}: {value}")
                    claim.at = found.start()
                fired.append((rule, claim))
        return fired

    def key(self, key: str) -> str:
        """The tenant's name for a key of the rules. What `*` stands for is carried over."""
        if key in self.policy.keys:
            return self.policy.keys[key]
        for before, after, own in self._wildcards:
            if key.startswith(before) and key.endswith(after) and len(key) > len(before) + len(after):
                return own.replace("*", key[len(before) : len(key) - len(after)])
        return key


_compiled: dict[int, TenantWords] = {}


def tenant_words(policy: PerceptionPolicy) -> TenantWords:
    """Compiled once for each policy object. An entry holds its policy, so the id is not reused."""
    words = _compiled.get(id(policy))
    if words is None:
        if len(_compiled) >= POLICIES_KEPT:
            _compiled.clear()
        words = _compiled[id(policy)] = TenantWords(policy)
    return words


def _captured(found: Any) -> str:
    text: str = (found.group(1) if found.re.groups else None) or found.group()
    return text.strip()


def _compile(pattern: str) -> Any:
    options = re2.Options()
    options.max_mem, options.log_errors = _VOCABULARY_MEMORY, False
    return re2.compile(pattern, options)


def _any_of(phrases: Iterable[str]) -> str:
    """The longest first. A phrase of a script with spaces matches whole words only."""

    def edge(character: str) -> str:
        return r"\b" if character.isascii() and character.isalnum() else ""

    ordered = sorted({plain(phrase).strip() for phrase in phrases}, key=lambda one: (-len(one), one))
    return "(?i)" + "|".join(edge(one[0]) + re2.escape(one) + edge(one[-1]) for one in ordered)
