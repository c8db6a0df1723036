"""Finds episodes that keep recurring, and proposes each as a fact for review."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from mnemolog.language import sameness
from mnemolog.language.terms import terms
from mnemolog.memory.commands.consolidate import ProposePattern
from mnemolog.memory.upkeep import derived
from mnemolog.schemas.record import Record
from mnemolog.stream_processors.upkeep.costs import zone_of
from mnemolog.stream_processors.upkeep.visit import Steps, Visit

LATEST_EPISODES = 2_000
MOST_EPISODES = 32  # that a proposal names
MOST_PROPOSALS = 3  # from one survey, so that an import does not bury the review queue
# Near vectors also join mere pleasantries, so the episodes must share this much of the shorter one's words.
_SHARED_TERMS, _SHARED_SHARE = 2, 0.5


def propose_patterns(visit: Visit, records: Sequence[Record]) -> Steps:
    space, policy, zone = visit.stores.spaces.active(), visit.policy.consolidation, zone_of(visit)
    # A turn that a fact was drawn from has had its say.
    known = {id for record in records if record.fact for id in record.origins}
    episodes = {record.id: record for record in records if _is_episode(record) and record.id not in known}
    if space is None or not episodes:
        return
    taken = {
        id for each in visit.holdings.derived([derived.PATTERN], ["active", "pending"]) for id in each.origins
    }
    embedded = visit.holdings.embedded(space, "episodic", LATEST_EPISODES)
    places = [place for place, id in enumerate(embedded.ids) if id in episodes]
    found, vectors = [episodes[embedded.ids[place]] for place in places], embedded.vectors[places]
    free, proposed = np.ones(len(found), bool), 0
    for place, first in enumerate(found):
        if place % 50 == 0:
            yield
        if not free[place]:
            continue
        near = np.flatnonzero(vectors[place:] @ vectors[place] >= policy.similarity) + place
        members = [at for at in near.tolist() if free[at] and (at == place or _recurs(first, found[at]))]
        cluster = [found[at] for at in members]
        if _occasions(cluster, zone) < policy.repeats:
            continue
        free[members] = False
        if not taken.isdisjoint(each.id for each in cluster):
            continue
        typical = cluster[int(np.argmax(vectors[members] @ vectors[members].sum(axis=0)))]
        ids = tuple(dict.fromkeys(each.id for each in (typical, *cluster)))[:MOST_EPISODES]
        # By its id, a proposal that a review has rejected is not made again as the episode goes on.
        if (yield from visit.send("proposed", ProposePattern(id=f"pattern/{first.id}", episodes=ids))):
            proposed += 1
        if proposed == MOST_PROPOSALS:
            return


def _is_episode(record: Record) -> bool:
    return (
        record.kind == "episodic"
        and record.key is None
        and not record.origins
        and record.source != "inference"
        and len(record.text) <= sameness.MAX_CHARS
        and sameness.is_asserted(record.text)
        and not sameness.addresses_listener(record.text)
    )


def _recurs(first: Record, other: Record) -> bool:
    if (derived.audience(first), first.speaker) != (derived.audience(other), other.speaker):
        return False
    one, two = set(terms(first.text)), set(terms(other.text))
    enough = max(_SHARED_TERMS, _SHARED_SHARE * min(len(one), len(two)))
    return len(one & two) >= enough and sameness.is_negated(first.text) == sameness.is_negated(other.text)


def _occasions(cluster: Sequence[Record], zone: tzinfo) -> int:
    """On how many days it happened. A turn that was repeated word for word knows only its first and last."""
    days = {
        moment.astimezone(zone).date()
        for each in cluster
        for moment in (each.time, each.confirmed_at)
        if moment
    }
    repeats = (
        min(len(each.sources), ((each.confirmed_at or each.time) - each.time).days + 1) for each in cluster
    )
    return max(len(days), *repeats)
