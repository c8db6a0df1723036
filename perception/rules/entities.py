"""Things with ids and their statuses, readings in words, and names."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from mnemolog.perception.lexicon import shapes
from mnemolog.perception.perceived import SOMEONE, Claim, Entity
from mnemolog.perception.rules import persons
from mnemolog.perception.rules.passage import Passage
from mnemolog.perception.rules.persons import Person, Voice, key_of, worded
from mnemolog.perception.rules.values import gist
from mnemolog.schemas.record import Triple

MAX_ENTITIES = 20
MENTIONED, STATUS = "mentioned", "status"
# An id with letters names its thing whatever that is called; a bare number needs its kind.
ANY_KIND = "id"

_CODE = re.compile(
    r"(?<![\w@./:#$€£¥+,-])(?:(?:#|(?=\d{6}))(\d{3,24})|#?((?=[a-z_-]{0,16}\d)(?=[\d_-]{0,16}[a-z])[a-z\d]+(?:[-_][a-z\d]+){0,6}))"
    r"(?![\w@/-]|\.\w)",
    re.IGNORECASE | re.ASCII,
)
_MOBILE = re.compile(r"1[3-9]\d{9}|0\d{10}")
_DIGIT = re.compile(r"\d")
_LEAST_CODE_CHARS = 4


def entity_key(kind: str, id: str) -> str:
    return entity_keys([kind], id)[0]


def entity_keys(kinds: Sequence[str], id: str) -> list[str]:
    """The keys that the id has as a thing of any of these kinds."""
    name = gist(id)
    return [key_of(kind, name) for kind in ([ANY_KIND] if any(map(str.isalpha, id)) else kinds)]


def entities_in(passage: Passage, own: Sequence[Entity]) -> list[Entity]:
    """`own` are those that the tenant's patterns found, and they go first."""
    text, lexicon, found = passage.text, passage.lexicon, list(own)
    if not _DIGIT.search(text):
        return found
    not_an_id = shapes().not_an_id

    def add(name: str, kind: str, id: str, start: int, end: int) -> None:
        if len(found) < MAX_ENTITIES and not any(start < one.end and one.start < end for one in found):
            found.append(Entity(name, id, entity_key(kind, id), start, end))

    if passage.shows("entity"):
        for one in islice(lexicon["entity"].finditer(text), MAX_ENTITIES):
            groups = one.groupdict()
            said, id = groups["kind"] or groups["kind2"], groups["id"] or groups["id2"]
            if not lexicon["no_id"].fullmatch(id):
                kind, end = lexicon.canonical("kinds", said) or ANY_KIND, one.end()
                add(f"{said.lower()} {id}", kind, id, *one.span())
                while len(found) < MAX_ENTITIES and (more := lexicon["next_id"].match(text, end)):
                    add(f"{said.lower()} {more['id']}", kind, more["id"], *more.span("id"))
                    end = more.end()
    if passage.shows("code"):
        for one in islice(_CODE.finditer(text), MAX_ENTITIES):
            id = one[1] or one[2]
            if one[1] and one[0][0] != "#" and _is_quantity(passage, one):
                continue
            if one[1] or (len(id) >= _LEAST_CODE_CHARS and not not_an_id.fullmatch(id)):
                add(id, ANY_KIND, id, *one.span())
    return sorted(found, key=lambda one: one.start)


def _is_quantity(passage: Passage, digits: re.Match[str]) -> bool:
    """A long number is an id, unless it is round, has a unit, or is a phone number or a postcode."""
    if digits[0].endswith("000") or passage.lexicon["unit"].match(passage.text, digits.end()):
        return True
    return bool(_MOBILE.fullmatch(digits[0])) or passage.has(
        "no_entity", max(digits.start() - 32, 0), digits.start()
    )


def names_in(passage: Passage) -> list[str]:
    return passage.lexicon["named"].findall(passage.text)[:MAX_ENTITIES]


def entity_claims(passage: Passage, voice: Voice, entities: Sequence[Entity]) -> Iterator[Claim]:
    """One claim for each entity: its status if the text gives one, and otherwise that it was mentioned."""
    statuses = dict(_statuses(passage, entities)) if "status" in passage.cues else {}
    asks = passage.lexicon.templates["entity_asks"]
    for entity in dict.fromkeys((*entities, *statuses)):
        status, words = statuses.get(entity, (None, entity.id))
        # Code and long replies are full of strings that only look like ids.
        if status is None and (
            not passage.is_own(entity.start) or (voice.me is None and entity.name == entity.id)
        ):
            continue
        clause = passage.clause_at(entity.start)
        yield Claim(
            entity.key,
            Triple(entity.name, STATUS if status else MENTIONED, words),
            status,
            passage.text[clause.sentence_start : clause.sentence_end].strip(),
            tuple(ask.format(t=entity.name) for ask in asks),
            sort="entity",
            id=entity.id,
            at=entity.start,
        )


def _statuses(passage: Passage, entities: Sequence[Entity]) -> Iterator[tuple[Entity, tuple[str, str]]]:
    text, lexicon = passage.text, passage.lexicon
    for found in islice(lexicon["status"].finditer(text), MAX_ENTITIES):
        at = found.start()
        clause = passage.clause_at(at)
        before = [one for one in entities if one.end <= at]
        after = next((one for one in entities if 0 <= one.start - found.end() <= 6), None)
        entity: Entity | None = None
        if before and before[-1].start >= clause.start:
            if lexicon["status_link"].fullmatch(text[before[-1].end : at]):
                entity = before[-1]
        elif it := lexicon["it_is"].search(text[clause.start : at]):
            said = it.groupdict()
            kind = said["kind"] and lexicon.canonical("kinds", said["kind"])
            unknown = Entity(SOMEONE, "", key_of(kind or SOMEONE, said["id"] or SOMEONE), at, at)
            entity = before[-1] if before and not said["id"] else unknown
        elif after and passage.has("has_done", clause.start, at):
            entity = after
        if entity and not passage.has("not_yet", clause.start, at) and passage.asserts(clause, at):
            yield entity, (lexicon.canonical("statuses", found[0]) or found[0], found[0])


def reading_claims(passage: Passage, voice: Voice, entities: Sequence[Entity]) -> Iterator[Claim]:
    lexicon = passage.lexicon
    if voice.measured is None:
        return
    for found in islice(lexicon["reading"].finditer(passage.text), MAX_ENTITIES):
        at = found.start()
        clause = passage.clause_at(at)
        owner = lexicon["reading_owner"].search(passage.text[clause.start : at])
        within = (one for one in entities if clause.start <= one.start < found.end())
        person: Person | None
        if entity := next(within, None):
            person = Person(entity.key[1:], entity.name)
        elif owner and any(owner.group("self", "you", "pronoun", "relation", "name")):
            person = persons.named_by(owner, passage, voice, clause.start)
        else:
            person = voice.measured
        if person is None or len(found["v"]) > 15 or not passage.asserts(clause, at):
            continue
        if passage.has("not_a_reading", clause.start, found.end()):
            continue
        # "The freezer temperature" and "the oven temperature" are two keys.
        noun = ((owner and owner["what"]) or "") + found["noun"]
        said = found["v"] + (found["unit"] or "")
        yield Claim(
            key_of(person.key, "reading", gist(lexicon.canonical("aliases", noun) or noun)),
            Triple(person.label, noun, said),
            float(found["v"]) if "." in found["v"] else int(found["v"]),
            worded(lexicon.templates["attribute"], person.label, said, noun),
            tuple(ask.format(s=person.label, t=noun) for ask in lexicon.templates["attribute_asks"]),
            sort="reading",
            id=entity.id if entity else None,
            at=at,
        )
