"""Memories that come whatever the query says: a flow's (level 3), the profile, and the hand-off note."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from mnemolog.language.terms import terms
from mnemolog.perception.guard.verdicts import is_withheld
from mnemolog.recall.cache.columns import STATUS
from mnemolog.recall.cache.table import Mask, Places
from mnemolog.recall.profile import current_entries
from mnemolog.recall.profile_fields import filled_fields
from mnemolog.recall.prompt import Field, Standing
from mnemolog.recall.query import Query
from mnemolog.recall.ranking.results import Hit
from mnemolog.recall.search.candidates import Candidates, read_passing
from mnemolog.schemas.errors import InvalidRequest
from mnemolog.schemas.filters import parse_filter
from mnemolog.schemas.policy.recall import Flow
from mnemolog.schemas.record import Record
from mnemolog.sinks.postgres import search
from mnemolog.sinks.postgres.database import Database

HANDOFF_KEY = "state/handoff"
_MAX_FLOWS = 100  # that are cached for one subject
_MAX_PROFILES = 8  # likewise
_PAGE = 5_000


def flow_entered(query: Query) -> str | None:
    """By name, by an intent of that name, or by a trigger in the query."""
    request, flows = query.request, query.policy.recall.flows
    if request.flow is not None and request.flow not in flows:
        raise InvalidRequest("flow: the tenant's policy has no such flow; declare it under recall.flows")
    if request.level in ("L1", "L2"):
        return None
    if named := request.flow or (request.intent if request.intent in flows else None):
        return named
    for name, flow in flows.items():
        if any(words and words.issubset(query.cues.terms) for words in map(set, map(terms, flow.triggers))):
            return name
    if request.level == "L3":
        raise InvalidRequest("level: L3 needs a flow")
    return None


def flow_memories(query: Query, database: Database, subjects: Sequence[Candidates], flow: Flow) -> list[Hit]:
    """Newest first. A flow may need working memories."""
    hits: list[Hit] = []
    for own in subjects:
        rows = own.table
        needed = np.isin(rows["number"], list(_needed(database, own, flow))) & own.live
        needed &= query.looks_back | (rows["status"] == STATUS["active"])
        hits += _first(own, subjects, _ordered(needed, rows["said"]), flow.limit)
    hits.sort(key=lambda hit: hit.record.time, reverse=True)
    return hits[: flow.limit]


def needed_first(needed: Sequence[Hit], found: list[Hit], top_k: int) -> list[Hit]:
    """A third of the places is kept for what the query finds. The context has the rest of the flow's."""
    preloaded = {hit.identity for hit in needed}
    order = {hit.identity: rank for rank, hit in enumerate(found)}
    others = [hit for hit in found if hit.identity not in preloaded]
    first = sorted(needed, key=lambda hit: order.get(hit.identity, top_k))
    return [*first[: top_k - min(top_k // 3, len(others))], *others][:top_k]


def standing(query: Query, subjects: Sequence[Candidates]) -> Standing:
    """What every context of one user starts with. Nothing in it depends on the query's words."""
    found = Standing()
    for own in subjects:
        rows = own.table
        if own.subject.user_id is None:
            current = own.eligible & (query.looks_back | (rows["status"] == STATUS["active"]))
            places = _ordered(current, rows["number"], rows["said"], rows["importance"])
            found = replace(found, defaults=_first(own, subjects, places, query.policy.recall.profile_size))
        else:
            notes = own.read(_ordered(own.under(HANDOFF_KEY), rows["said"]))
            found = replace(_cached_profile(own), handoff=[Hit(own.subject, note) for note in notes if note])
    return found


def _cached_profile(own: Candidates) -> Standing:
    query, profiles = own.query, own.cached.profiles
    if query.looks_back or query.filter.parts:
        return _profile(own)
    expired = np.count_nonzero(own.stored["expires"] <= query.now.timestamp())
    state, kept = (own.stored.profile_revision, expired, query.policy), profiles.get(query.audiences)
    if kept is None or kept[0] != state:
        if len(profiles) >= _MAX_PROFILES:
            profiles.clear()
        kept = profiles[query.audiences] = state, _profile(own)
    profile: Standing = kept[1]
    return profile


def _profile(own: Candidates) -> Standing:
    query, subject = own.query, own.subject
    size, wanted = query.policy.recall.profile_size, query.policy.profile.fields
    if not size:
        return Standing()
    current = current_entries(own.read_for_profile(), own.read_for_profile, subject.user_id, query.moment)
    shown = (
        one
        for one in current
        if query.filter.matches(one.record, query.moment) and not is_withheld(one.record, query.policy.guard)
    )
    entries = list(shown if wanted else islice(shown, size))
    filled = {name: filled_fields({name: field}, entries) for name, field in wanted.items()}
    fields = [
        Field(name, values[name], [Hit(subject, one.record) for one in used])
        for name, (values, used) in filled.items()
        if values[name] not in (None, [])
    ]
    return Standing(fields, [Hit(subject, one.record) for one in entries[:size]])


def _ordered(mask: Mask, *columns: np.ndarray) -> Places:
    """Highest first, by the last column, then the one before."""
    places = np.flatnonzero(mask)
    return places[np.lexsort([column[places] for column in columns])[::-1]]


def _first(own: Candidates, subjects: Sequence[Candidates], places: Places, count: int) -> list[Hit]:
    found = read_passing(own, subjects, places[: count * (8 if own.query.filter.parts else 1)])
    return [Hit(own.subject, record) for record in found if record][:count]


def _needed(database: Database, own: Candidates, flow: Flow) -> frozenset[int]:
    """The numbers of the memories that the flow needs. Only those changed since last time are unsealed."""
    cached, definition, test = own.cached, flow.model_dump_json(), parse_filter(flow.filters)

    def needs(record: Record) -> bool:
        key = record.key or ""
        return (
            key in flow.keys
            or key.startswith(tuple(flow.key_prefixes))
            or bool(test.parts and test.matches(record))
        )

    rows = cached.table
    seq, numbers = cached.flows.get(definition, (0, frozenset()))
    changed = rows["seq"] > seq
    if not changed.any():
        return numbers
    numbers -= set(rows["number"][changed].tolist())
    unread = rows["number"][changed & (bool(test.parts) | (rows["key"] != 0))].tolist()
    for at in range(0, len(unread), _PAGE):
        with database.connection() as connection:
            found = search.read_records(connection, own.subject, unread[at : at + _PAGE], None, STATUS, None)
        numbers |= {record.number for record in found if record.status != "deleted" and needs(record)}
    if len(cached.flows) >= _MAX_FLOWS:
        cached.flows.clear()
    cached.flows[definition] = int(rows["seq"].max()), numbers
    return numbers
