"""Facts that name what they are about: "my router is the AX-10", "the meeting moved to Friday".

The value must be of a kind that can be checked: that of a known predicate, an id, a number under a noun such
as "code", an address, or the day or time of an occasion.
"""

import re
from collections.abc import Iterator
from itertools import islice

from mnemolog.perception.perceived import Claim
from mnemolog.perception.rules import persons
from mnemolog.perception.rules.claims import claim_of, key_of, worded
from mnemolog.perception.rules.passage import Clause, Passage
from mnemolog.perception.rules.persons import Person, Voice
from mnemolog.perception.rules.values import shapes_in, slug
from mnemolog.perception.rules.verb_facts import listed_values, value_at
from mnemolog.schemas.record import Triple

MAX_MATCHES = 12
VALUE_CHARS = 60
WHEN = "when"
_KINDS = {"address": "addressed", "number": "numbered"}  # of value, with the nouns that take each
_PERSONAL = ("name", "email", "phone")  # "our email" may be a firm's
ATTRIBUTE_PATTERNS = ("attribute_is", "attribute_set", "attribute_new")


def attribute_facts(passage: Passage, voice: Voice) -> Iterator[Claim]:
    for pattern in ATTRIBUTE_PATTERNS:
        if pattern not in passage.cues:
            continue
        for found in islice(passage.lexicon[pattern].finditer(passage.text), MAX_MATCHES):
            yield from _claims(passage, voice, found, sets=pattern == "attribute_set")


def _claims(passage: Passage, voice: Voice, found: re.Match[str], *, sets: bool) -> list[Claim]:
    lexicon, groups, at = passage.lexicon, found.groupdict(), found.start("noun")
    noun = lexicon["noun_padding"].sub("", found["noun"]).strip()
    if not noun or lexicon["former"].search(noun):
        return []
    clause = passage.clause_at(at)
    moved = sets or bool(groups.get("moved") or groups.get("moved2"))
    if not moved and passage.has("past", *found.span("link")):
        return []
    if moved and lexicon["someone"].fullmatch(noun) and not sets:
        return []  # a manager who moved to Berlin is not called Berlin
    person = _owner(passage, voice, found)
    if person is None:
        return []
    start = found.end()
    end = passage.clause_at(min(start, len(passage.text) - 1)).sentence_end
    if found["link"] == "'s" and not lexicon["plain_value"].match(passage.text, start, end):
        return []  # "the team's style" is a possessive
    # "The name is Bertrand" may be anyone's. A bare "new address: ..." is the speaker's.
    unowned = groups["nobodys"] is not None and not _goes_on(passage, voice, found)
    if lexicon.any_noun.fullmatch(noun):
        claims = [] if unowned else _of_predicate(passage, person, noun, start, end)
    else:
        claims = _of_noun(passage, person, noun, start, end, unowned)
    if not claims or not passage.asserts(clause, at) or passage.has("intention", clause.start, found.start()):
        return []
    if groups.get("not") and moved:
        return []
    for claim in claims:
        if unowned and person == voice.me:
            claim.text = lexicon.templates["unowned"].format(t=noun, o=claim.value)
        claim.at = at
        claim.retracts = bool(groups.get("not"))
        claim.announces_change = moved or passage.announces_change(_whole(clause, end))
        shared = (groups.get("mine") or "").lower() == "our" and claim.fact.predicate in _PERSONAL
        claim.cautious |= unowned or shared
        claim.inferred = voice.me is None
    return claims


def _goes_on(passage: Passage, voice: Voice, found: re.Match[str]) -> bool:
    """Whether a noun with no owner before it is of a person all the same."""
    if found["nobodys"].strip().lower() == "the":
        return False
    at, noun = found.start("noun"), found["noun"].lower()
    new = found.groupdict().get("moved") in ("new", "New") or noun.startswith(("new ", "新"))
    if passage.lexicon.language == "zh":
        return persons.last_mentioned(passage, voice, at, voice.me if new else None) is not None
    return new and not persons.speaks_of_another(passage, found.start())


def _whole(clause: Clause, end: int) -> Clause:
    return clause._replace(end=max(end, clause.end))


def _owner(passage: Passage, voice: Voice, found: re.Match[str]) -> Person | None:
    groups = found.groupdict()
    if any(found.group("self", "you", "pronoun", "relation", "name")):
        return persons.named_by(found, passage, voice, found.start())
    if groups.get("theirs"):
        return persons.last_other(passage, voice, found.start())
    if groups.get("mine"):
        return voice.me
    if passage.lexicon.language == "zh":
        # "我爸六十岁，电话是…" goes on about the father.
        return persons.last_mentioned(passage, voice, found.start("noun"), voice.me) or voice.me
    return voice.me


def _of_predicate(passage: Passage, person: Person, noun: str, start: int, end: int) -> list[Claim]:
    """A noun that is the name of a predicate: "my employer is Globex"."""
    lexicon = passage.lexicon
    if lead := lexicon["value_adverbs"].match(passage.text, start, end):
        start = lead.end()
    for source, predicate in lexicon.nouns:
        if lexicon.compile(source).fullmatch(noun) and (
            first := value_at(passage, predicate.value, start, end)
        ):
            rest = listed_values(passage, predicate.value, first[1], end) if predicate.many else ()
            return [claim_of(predicate, person, value, start) for value in (first[0], *rest)]
    return []


def _of_noun(passage: Passage, person: Person, noun: str, start: int, end: int, unowned: bool) -> list[Claim]:
    lexicon, text = passage.lexicon, passage.text
    if lexicon["someone"].fullmatch(noun):
        return [] if unowned else _of_relative(passage, person, noun, start, end)
    if lead := lexicon["value_lead"].match(text, start, end):
        start = lead.end()
    shaped = shapes_in(text[start : min(end, start + VALUE_CHARS)])
    shape = shaped[0].shape if shaped and shaped[0].start == 0 else None
    topic, aspect, value = noun, "", None
    if shape in ("day", "time") and lexicon["dated"].fullmatch(noun):
        # A day and a time beside it are one value.
        second = shaped[1] if len(shaped) > 1 and shaped[1].start - shaped[0].end < 6 else shaped[0]
        value = text[start : start + (second if second.shape in ("day", "time") else shaped[0]).end]
        topic, aspect = lexicon["time_of"].sub("", noun) or noun, WHEN
    elif unowned:
        return []
    elif shape in ("id", "phone", "email") and lexicon["value_end"].match(text, start + shaped[0].end, end):
        value = shaped[0].text
    elif kind := next((kind for kind, nouns in _KINDS.items() if lexicon[nouns].fullmatch(noun)), None):
        value, _ = value_at(passage, kind, start, end) or (None, 0)
    if value is None:
        return []
    name = slug(" ".join(lexicon.canonical("aliases", word) or word for word in topic.split()))
    asks = lexicon.templates["when_asks" if aspect else "attribute_asks"]
    return [
        Claim(
            key_of(person.key, name, aspect) if aspect else key_of(person.key, name),
            Triple(person.label, topic, value),
            value,
            worded(lexicon.templates["attribute"], person.label, value, noun),
            tuple(ask.format(s=person.label, t=topic) for ask in asks),
            sort="attribute",
            cautious=person.one_of_many or aspect == WHEN,
        )
    ]


def _of_relative(passage: Passage, person: Person, noun: str, start: int, end: int) -> list[Claim]:
    """The name in "my dog is called Max"."""
    lexicon, name = passage.lexicon, value_at(passage, "person", start, end)
    if name is None:
        return []
    claim = claim_of(
        lexicon.predicates["name"], persons.relative_of(person, noun, None, lexicon), name[0], start
    )
    claim.cautious = not lexicon["one_of_a_kind"].fullmatch(noun)
    return [claim]
