"""Facts about a person, stated by a verb ("I moved to Berlin") or by a noun ("my router is the AX-10").

The value must be of a kind that can be checked: that of a known predicate, an id, a number under a noun such
as "code", an address, or the day or time of an occasion.
"""

import re
from collections.abc import Iterator
from itertools import islice

from mnemolog.perception.lexicon import VerbPhrase
from mnemolog.perception.perceived import Claim
from mnemolog.perception.rules import persons
from mnemolog.perception.rules.passage import Clause, Passage
from mnemolog.perception.rules.persons import Person, Voice, claim_of, key_of, worded
from mnemolog.perception.rules.values import class_of, shapes_in, slug
from mnemolog.schemas.record import Triple

MAX_MATCHES = 8  # of one verb phrase in one part
MAX_ITEMS = 8
SUBJECT_CHARS = 70
_NO_CHOICES = (None, "city", "region", "relative", "person", "side", "compass")
_SOMEWHERE = ("place", "address", "organisation")
_PLACES = (None, "city", "region", "color")

MAX_ATTRIBUTES = 12
VALUE_CHARS = 60
WHEN = "when"
_KINDS = {"address": "addressed", "number": "numbered"}  # of value, with the nouns that take each
_PERSONAL = ("name", "email", "phone")  # "our email" may be a firm's
ATTRIBUTE_PATTERNS = ("attribute_is", "attribute_set", "attribute_new")


def verb_facts(passage: Passage, voice: Voice) -> Iterator[Claim]:
    # Phrases come in order of precedence, and the first to read a stretch for its predicate keeps it.
    read: list[tuple[str, int, int]] = []
    for phrase in passage.scan.phrases:
        for found in islice(passage.lexicon.compile(phrase.source).finditer(passage.text), MAX_MATCHES):
            name, (start, end) = phrase.predicate.name, found.span()
            if any(name == other and start < last and first < end for other, first, last in read):
                continue
            if claims := _verb_claims(passage, voice, phrase, found):
                read.append((name, start, end))
                yield from claims


def value_at(passage: Passage, kind: str, at: int, end: int) -> tuple[str, int] | None:
    """The value of this kind that begins at `at`, and where it ends."""
    text = passage.text
    if kind == "address":
        end = len(text)  # its abbreviations look like the ends of sentences
    while at < end and text[at] == " ":
        at += 1
    found = passage.lexicon.value(kind).match(text, at, end)
    if found is None or not found.lastindex:
        return None
    if not passage.lexicon["value_end"].match(text, found.end(), end):
        return None
    value = found[found.lastindex].strip()
    if kind == "place" and (passage.lexicon["no_place"].fullmatch(value) or class_of(value) not in _PLACES):
        return None  # one moves to Linux too
    return value, found.end()


def listed_values(passage: Passage, kind: str, at: int, end: int) -> Iterator[str]:
    """The further items of a list whose first item ends at `at`."""
    lexicon = passage.lexicon
    for _ in range(MAX_ITEMS):
        joint = lexicon["list_break"].match(passage.text, at, end)
        item = joint and value_at(passage, kind, joint.end(), end)
        if not item or not lexicon["list_end"].match(passage.text, item[1], end):
            return
        yield item[0]
        at = item[1]


def _verb_claims(passage: Passage, voice: Voice, phrase: VerbPhrase, found: re.Match[str]) -> list[Claim]:
    lexicon, predicate, mode, at = passage.lexicon, phrase.predicate, phrase.mode, found.start()
    if mode != "commands" and lexicon.language == "en" and not _may_follow_subject(passage, mode, at):
        return []
    clause = passage.clause_at(at)
    values, after = _values(passage, phrase, found, clause)
    if predicate.by_class:
        values = [value for value in values if value and _is_of_a_class(value)]
    if not values:
        return []
    person, between = (voice.me, "") if mode == "commands" else _subject(passage, voice, clause, found)
    if person is None or (mode == "be" and not lexicon["copula"].search(between)):
        return []
    if not passage.asserts(clause, at):
        return []
    # "We are 5" gives no age, and "we moved to Fastify" no home.
    plural = passage.has("together", clause.start, at)
    if predicate.singular and (
        plural or not lexicon["anybody"].search(passage.text, clause.sentence_start, at)
    ):
        return []
    if (
        plural
        and predicate.value == "place"
        and mode == "becomes"
        and not lexicon["known_place"].match(values[0] or "")
    ):
        return []
    negated = lexicon["negation"].search(between) is not None
    if mode == "commands" and passage.has("negation", clause.start, at):
        return []
    changed = mode in ("becomes", "ends") or passage.announces_change(clause)
    if mode in ("becomes", "ends"):
        if negated:
            return []
    elif lexicon["past"].search(between):
        # "I used to work at Initech" ends it. "I used to love swimming as a kid" says nothing of today.
        if negated or predicate.many or not lexicon["no_more"].search(between):
            return []
        negated = True
    if negated or mode == "ends" or predicate.by_class:
        # "I don't take aspirin on Sundays" withdraws nothing, and "I prefer tea at night" replaces nothing.
        limited = lexicon["qualified" if negated else "limited"]
        if limited.match(passage.text, after, clause.end) or (negated and lexicon["one_off"].search(between)):
            return []
    passing = not predicate.many and passage.has("not_now" if changed else "not_lasting", *clause[:2])
    if predicate.value in _SOMEWHERE and passage.has("setting", clause.sentence_start, at):
        passing |= not passage.has("no_longer", *clause[:2])
    if passing and (predicate.value != "address" or negated):
        return []
    claims = [claim_of(predicate, person, value, at) for value in values]
    beside = passing or (not predicate.many and passage.has("also", clause.start, clause.end))
    for claim in claims:
        claim.retracts = mode == "ends" or negated
        claim.announces_change = changed and not beside
        claim.cautious |= beside
        claim.inferred = voice.me is None
        if passing:  # an address for next week is worth having, but only the sentence says when it holds
            claim.text = passage.text[clause.sentence_start : clause.sentence_end].strip()
    return claims


def _is_of_a_class(value: str) -> bool:
    """As "window seats" is, and "coffee shops with a view" is not."""
    return class_of(value) not in _NO_CHOICES and len(value.split()) <= 2 and len(value.encode()) <= 20


def _may_follow_subject(passage: Passage, mode: str, at: int) -> bool:
    """A look at one word, which spares most matches the search for a subject."""
    words = passage.text[max(at - 24, 0) : at].rsplit(None, 1)
    if not words:
        return mode != "be"
    return passage.lexicon["before_be" if mode == "be" else "before_verb"].fullmatch(words[-1]) is not None


def _subject(
    passage: Passage, voice: Voice, clause: Clause, verb: re.Match[str]
) -> tuple[Person | None, str]:
    """The person, and the words between them and the verb phrase."""
    lexicon, at = passage.lexicon, verb.start()
    start = max(clause.start, at - SUBJECT_CHARS)
    found = lexicon["subject"].search(passage.text[start:at])
    if found is None:
        return None, ""
    between = " am" + found["between"] if (found["self"] or "").lower() == "im" else found["between"]
    if any(found.group("self", "you", "pronoun", "relation", "name")):
        if passage.has("object_of", clause.start, start + found.start()):
            return None, ""
        return persons.named_by(found, passage, voice, start + found.start()), between
    if start > clause.start and found.start() == 0:
        return None, ""
    unspoken = any(lexicon["unspoken_subject"].match(words) for words in (between.strip(), verb[0]))
    if not unspoken and clause.start == clause.sentence_start and not found.groupdict().get("joined"):
        return None, ""
    if passage.has("wishing", clause.sentence_start, at):
        return None, ""
    if not between.strip() and lexicon["as_subject"].match(passage.text, at, clause.sentence_end):
        return None, ""
    lead = passage.text[clause.start : start + found.start()]
    if not (lexicon["unspoken_lead"].match(lead) or lexicon["mention"].search(lead)):
        return None, ""
    return persons.last_mentioned(passage, voice, at, voice.me if unspoken else None), between


def _values(
    passage: Passage, phrase: VerbPhrase, found: re.Match[str], clause: Clause
) -> tuple[list[str | None], int]:
    """The values, and where the phrase with the first of them ends."""
    predicate, groups = phrase.predicate, found.groupdict()
    if phrase.fixed is not None:
        return [None if phrase.fixed == "*" else phrase.fixed], found.end()
    if groups.get("v"):
        whole = passage.lexicon["value_end"].match(passage.text, found.end())
        return [groups["v"]] if whole else [], found.end()
    start, end = found.span("gap") if groups.get("gap") else (found.end(), clause.sentence_end)
    first = value_at(passage, predicate.value, start, end)
    if first is None:
        return [], start
    rest = listed_values(passage, predicate.value, first[1], end) if predicate.many else ()
    return [first[0], *rest], max(first[1], found.end())


def attribute_facts(passage: Passage, voice: Voice) -> Iterator[Claim]:
    for pattern in ATTRIBUTE_PATTERNS:
        if pattern not in passage.cues:
            continue
        for found in islice(passage.lexicon[pattern].finditer(passage.text), MAX_ATTRIBUTES):
            yield from _attribute_claims(passage, voice, found, sets=pattern == "attribute_set")


def _attribute_claims(passage: Passage, voice: Voice, found: re.Match[str], *, sets: bool) -> list[Claim]:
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
