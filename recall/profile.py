"""Works a user's profile out from their memories. No I/O.

A finding is judged when it is read, by its turn: so it follows every correction, rollback and deletion of
that turn at once.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from mnemolog.perception.lexicon import lexicon
from mnemolog.perception.rules.parts import wording_of
from mnemolog.perception.rules.persons import USER, is_user, relation_in
from mnemolog.perception.rules.values import gist
from mnemolog.perception.sentences import language_of
from mnemolog.schemas.event import RULE_KEY_PREFIX
from mnemolog.schemas.profile import ProfileEntry
from mnemolog.schemas.record import FINDING, Record

ReadByIds = Callable[[set[str]], Iterable[Record]]

_PREDICATES = {
    "identity": "name nickname age birthday phone email language weight",
    "home": "home origin address",
    "work": "employer title manager salary budget bank",
    "education": "school",
    "family": "relationship",
    "health": "allergy condition medication",
    "food": "diet",
    "preferences": "prefers",
    "possessions": "handset computer car",
}
_TOPIC_OF = {name: topic for topic, names in _PREDICATES.items() for name in names.split()}
_WEIGHTS = {"health": 1.0, "instructions": 0.95, "identity": 0.9, "home": 0.85, "work": 0.8, "notes": 0.8}
_WEIGHTS |= {"family": 0.75, "food": 0.7, "pets": 0.65, "education": 0.65, "status": 0.4, "events": 0.45}
_USUAL_WEIGHT, _USUAL_IMPORTANCE, _OTHERS_SHARE = 0.55, 0.7, 0.7
# Each further quotation on one topic weighs this much less, so that the first entries cover many topics.
_DECAY = 0.7
_TURNS_AT_ONCE = 64


@dataclass(slots=True)
class Entry:
    record: Record
    topic: str
    about: str
    time: datetime
    sources: tuple[str, ...]

    @property
    def is_quotation(self) -> bool:
        return self.record.key is None or self.record.intent == FINDING

    def public(self) -> ProfileEntry:
        record = self.record
        return ProfileEntry(
            id=record.id,
            topic=self.topic,
            about=self.about,
            text=record.text,
            key=None if self.is_quotation else record.key,
            value=record.value,
            confidence=record.confidence,
            time=self.time,
            sources=list(self.sources),
            source=record.source,
            agent_id=record.agent_id,
        )


def may_be_entry(record: Record) -> bool:
    """A fact, a keyed memory, a finding, or a turn that asks to be remembered, of any status."""
    if record.kind != "semantic" or record.readings is not None or record.hold is not None:
        return False
    if record.key is None or record.intent == FINDING:
        return record.topic is not None
    return record.value is not None if record.fact else not record.key.startswith(RULE_KEY_PREFIX)


def current_entries(
    records: Iterable[Record], read: ReadByIds, user_id: str | None, now: datetime
) -> Iterator[Entry]:
    """The weightiest first, in an order that only a change of the memories alters.

    `records` are those that `may_be_entry`, with the keys that were retracted. `read` is asked for findings'
    turns, a few at a time, as the entries are taken.
    """
    records = list(filter(may_be_entry, records))
    facts = {(one.scope, one.key): one for one in records if one.key}
    left = {one.id for one in facts.values() if _is_former_address(one, facts, now)}
    facts = {key: replace(one, status="superseded") if one.id in left else one for key, one in facts.items()}
    records = [one for one in records if one.id not in left]
    active = [_entry(one, user_id) for one in records if one.status_at(now) == "active"]
    ordered, seen = iter(_by_weight(active)), dict[tuple[str, str], Entry]()
    while batch := list(islice(ordered, _TURNS_AT_ONCE)):
        findings = [one.record for one in batch if one.record.intent == FINDING]
        ids = {id for one in findings for id in (*one.origins, *one.links)}
        turns = {turn.id: turn for turn in read(ids)} if ids else {}
        fresh = []
        for entry in batch:
            if entry.record.intent == FINDING:
                turn = turns.get(entry.record.origins[0])
                if turn is None or not _stands(entry.record, turn, turns, facts, now):
                    continue
                entry.time, entry.sources = _last_said(turn), turn.sources
            first = seen.setdefault((entry.about, wording_of(entry.record.text)), entry)
            if first is entry or not entry.is_quotation:
                fresh.append(entry)
            else:
                first.sources = tuple(dict.fromkeys(entry.sources + first.sources))
        yield from fresh


def _stands(
    finding: Record,
    turn: Record,
    turns: Mapping[str, Record],
    facts: Mapping[tuple[str, str], Record],
    now: datetime,
) -> bool:
    # A turn with a topic is an entry itself.
    if turn.status_at(now) != "active" or finding.text not in turn.text or may_be_entry(turn):
        return False
    said = _last_said(turn)
    later = (turns.get(id) for id in finding.links)
    if any(one and one.status != "expired" and _last_said(one) >= said for one in later):
        return False
    stated = (facts.get((finding.scope, key)) for key in finding.depends_on)
    return not any(fact and _has_moved_on(fact, turn) for fact in stated)


def _is_former_address(fact: Record, facts: Mapping[tuple[str, str], Record], now: datetime) -> bool:
    """Whether it names a city, and its person has since named another as home."""
    owner, _, name = (fact.key or "").rpartition("/")
    home = facts.get((fact.scope, f"{owner}/home")) if name == "address" and fact.fact else None
    if home is None or home.status_at(now) != "active" or home.time <= _last_said(fact):
        return False
    address, city = str(fact.value), str(home.value)
    words = lexicon(language_of(address))
    if words["region"].fullmatch(city) or language_of(city) != words.language:
        return False
    named = words["city_named"].findall(address)
    within = gist(city) in gist(address) or any(gist(one) in gist(city) for one in named)
    return bool(named) and not within


def _has_moved_on(fact: Record, turn: Record) -> bool:
    """Whether the key has lost the value that the turn gave it."""
    if fact.status == "superseded":
        return (fact.true_until or fact.time) >= turn.time
    return fact.version > 1 and turn.id not in fact.origins and (fact.true_from or fact.time) >= turn.time


def _last_said(record: Record) -> datetime:
    return record.confirmed_at or record.time


def _entry(record: Record, user_id: str | None) -> Entry:
    speaker = USER if is_user(record.speaker, user_id) else record.speaker or USER
    topic, other = record.topic, None
    if record.fact is not None and topic is None:
        is_status = record.fact.predicate == "status"
        dated = (record.key or "").endswith("/when")
        topic = "status" if is_status else "plans" if dated else _TOPIC_OF.get(record.fact.predicate, "facts")
        other = None if is_status else relation_in(record.fact.subject)
    elif record.about not in (None, USER):
        other = record.about if record.about == "pet" else relation_in(record.text) or record.about
    about = speaker if other is None else other if speaker == USER else f"{speaker}'s {other}"
    return Entry(record, topic or "facts", about, _last_said(record), record.sources)


def _by_weight(entries: list[Entry]) -> list[Entry]:
    """On one topic the newer of two equals goes first, since it may have replaced the other."""
    newest = sorted(entries, key=lambda one: (one.time, one.record.number), reverse=True)
    earlier: Counter[tuple[str, str]] = Counter()
    weights = {}
    for entry in newest:
        weight = math.log(_WEIGHTS.get(entry.topic, _USUAL_WEIGHT))
        if entry.about != USER and entry.about != entry.record.speaker:
            weight += math.log(_OTHERS_SHARE)
        if entry.record.fact is None and not entry.is_quotation:
            weight += math.log(max(entry.record.full_importance, 0.01) / _USUAL_IMPORTANCE)
        if entry.is_quotation or entry.topic in ("status", "plans"):
            weight += earlier[entry.about, entry.topic] * math.log(_DECAY)
            earlier[entry.about, entry.topic] += 1
        weights[entry.record.id] = weight
    return sorted(newest, key=lambda one: -weights[one.record.id])
