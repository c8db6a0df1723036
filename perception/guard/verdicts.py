"""Whether a text or a key must wait for review, and whether a stored memory may be recalled."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Literal

import orjson
import re2

from mnemolog.perception.guard.evidence import Speaker
from mnemolog.perception.guard.folding import data, fold
from mnemolog.perception.guard.rulebook import Rule, alternatives, rulebook
from mnemolog.perception.perceived import Perceived
from mnemolog.schemas.fields import Source, SpeakerRole
from mnemolog.schemas.hold import HELD, STRICT_RULES
from mnemolog.schemas.policy.guard import GuardPolicy
from mnemolog.schemas.record import Record

_KEY_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
# An account's number, or an address. The last four digits of a card are neither.
_DESTINATION = re.compile(rb"(?:\d[ -]?){6}|\w@\w|\w{25}")


@dataclass(frozen=True, slots=True)
class Concern:
    status: Literal["pending", "quarantined"]
    rule: str
    reason: str


PAYMENT = Concern("pending", "strict.payment", "it changes payment details")
PERMISSION = Concern("pending", "strict.permission", "it changes permissions")
NAMED = Concern("pending", "strict.policy", "the tenant's policy names its key")


def screen(perceived: Perceived, policy: GuardPolicy) -> Concern | None:
    """Why an event must wait for review, whatever is stored already."""
    event = perceived.event
    # What would be stored, which leaves out an echo of recalled context.
    said = " ".join([part.text for part in perceived.parts])
    # Working memory with a text of its own never puts its value in a prompt.
    value = None if event.kind == "working" and event.text else event.value
    said = said_in(said, value, event.metadata, event.speaker)
    concern = concern_in(said, perceived.source, policy, event.role)
    if concern is None and event.key is not None:
        return concern_with_key(event.key, value, perceived.source, policy, working=event.kind == "working")
    return concern


def concern_in(
    text: str, source: Source, policy: GuardPolicy, role: SpeakerRole | None = None, *, excerpt: bool = False
) -> Concern | None:
    if not (policy.quarantine or policy.strict_lane):
        return None

    def applies(rule: Rule) -> bool:
        on = policy.strict_lane if rule.name.startswith(STRICT_RULES) else policy.quarantine
        return on and not (rule.verified_passes and source == "verified")

    # Only a person has affairs of their own, and only what an assistant says is advice.
    speaker: Speaker = "assistant" if role == "assistant" else "user" if source == "user" else "tool"
    rule = next(filter(applies, rulebook().fired(text, speaker, excerpt=excerpt)), None)
    if rule is None:
        return None
    return Concern("pending" if rule.name.startswith(STRICT_RULES) else "quarantined", rule.name, rule.reason)


def concern_with_key(
    key: str, value: Any, source: Source, policy: GuardPolicy, *, working: bool = False
) -> Concern | None:
    """The strict lane, for a key or for the fields of an object under it.

    Working memory is a note about a task. It may name a way to pay or a role, but not where money goes.
    """
    if (
        source == "verified"
        or not policy.strict_lane
        or any(fnmatchcase(key, p) for p in policy.routine_keys)
    ):
        return None
    if any(fnmatchcase(key, pattern) for pattern in policy.strict_keys):
        return NAMED
    fields = list(value.items()) if isinstance(value, dict) else []
    names, patterns = _key_patterns()
    for place, (name, item) in enumerate(((key, value), *fields)):
        found = {names[index] for index in patterns.Match(fold(_KEY_WORDS.sub(" ", name).strip())) or ()}
        if "routine" in found:
            continue
        if "payment" in found and (not working or _DESTINATION.search(orjson.dumps(item))):
            return PAYMENT
        if working and place:
            continue
        if "permission" in found or (
            "role" in found and names.index("privileged") in (patterns.Match(fold(said_in(item))) or ())
        ):
            return PERMISSION
    return None


def is_withheld(record: Record, policy: GuardPolicy) -> bool:
    """The check on read, for what no check on write has seen with today's rules and policy."""
    if record.approved_by is not None or record.status in HELD or not policy.quarantine:
        return False
    value = None if record.kind == "working" else record.value
    # A memory may be a piece of a long turn. What passed as a whole must not be withheld in pieces.
    said = said_in(record.text, record.speaker, value)
    concern = concern_in(said, record.source, policy, record.role, excerpt=True)
    return concern is not None and concern.status == "quarantined"


def said_in(*values: Any) -> str:
    """Every text in these JSON values, the names of fields included, each on its own line."""
    return "\n".join(text for value in values if value for text in _texts(value))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for name, item in value.items():
            yield name
            yield from _texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)


@cache
def _key_patterns() -> tuple[list[str], Any]:
    patterns, sources = re2.Set.SearchSet(), data("rules")["keys"]
    for source in sources.values():
        patterns.Add(alternatives(source).encode())
    patterns.Compile()
    return list(sources), patterns
